/* What the overlay tells its volume, if it has one, so that its upper layer lasts. Each call does
 * nothing for an overlay in memory, and none blocks unless it says so. */
#pragma once

#include "sentry/fs/overlay/internal.h"

/* Call before a node is anchored: notes what it and its ancestors were on the host. */
MUST_CHECK int stored_anchor(struct overlay_node *node);
/* The same for another name of a node that is anchored. */
MUST_CHECK int stored_cover(struct overlay_node *dir, const char *name, const struct inode *lower);
/* Call before the entry for `name` is added, changed or removed, with no block in between. */
MUST_CHECK int stored_note_name(struct overlay_node *dir, const char *name);
/* Call after a node's attributes or flags have changed; and after a write, which fdatasync may
 * leave out of the journal. */
void stored_note_node(const struct overlay_node *node);
void stored_note_write(const struct overlay_node *node);
/* A rename has put another file in its place. */
void stored_note_replaced(const struct overlay_node *node);
/* Call when an anchored node's data or attributes change: keeps it for the host's other names of
 * the file, if it has any. Blocks. The second undoes that; its caller holds the node. */
MUST_CHECK int stored_hold(struct task *task, struct overlay_node *node);
void stored_let_go(struct overlay_node *node);
void stored_release(struct overlay_node *node);

/* Only for an overlay with a volume: */

/* An empty upper inode for a node that is new or anchored. Its number is the node's. Blocks. */
MUST_CHECK int stored_make_upper(struct overlay_node *node, const struct new_inode *spec,
                                 struct inode **out);
/* The node's own data is this link target, or nothing if that is NULL, and its origin counts no
 * more. It has an upper inode. */
MUST_CHECK int stored_detach(struct overlay_node *node, const char *target);
/* Makes all changes of names and attributes durable, and with `whole` all data too. Blocks. */
MUST_CHECK int stored_sync(struct stored_volume *volume, bool whole);
