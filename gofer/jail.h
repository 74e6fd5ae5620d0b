/* How the gofer confines itself. Each step ends in start_failed if it cannot be done. */
#pragma once

#include <stdbool.h>

/* Opens the trees and leaves the gofer able to reach nothing else, as far as the host allows: by
 * a mount namespace, by Landlock, and always by its filter. */
void jail_enter(bool in_namespaces);
