/* Where the sentry may not signal by pid, it asks the supervisor for a pidfd of each guest. */
#pragma once

/* Answers from now on. */
void pidfds_serve(void);
