/* Published ports: listeners on the host whose connections are donated to the sentry. */
#pragma once

/* Listens as EGRESS_SET_PUBLISH's text says, or fails the start. Call before confinement. */
void publish_add(char *text);
