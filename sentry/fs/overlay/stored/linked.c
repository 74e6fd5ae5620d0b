/* Keeps the changes to a host file that has several names. The journal drops a node that no entry
 * leads to, but the names that the guest never touched have none, and still lead there. So such a
 * node gets an entry in a directory that no guest sees, the root of a layer of its own. */
#include <inttypes.h>
#include <stdio.h>

#include "sentry/fs/overlay/stored/volume.h"

struct number_text {
    char text[sizeof("18446744073709551615")];
};

static struct number_text name_of(const struct overlay_node *node)
{
    struct number_text name;
    snprintf(name.text, sizeof(name.text), "%" PRIu64, node->record->id);
    return name;
}

void linked_name_layer(const struct overlay_node *root)
{
    struct overlay *overlay = overlay_of(root);
    snprintf(overlay->linked_path, sizeof(overlay->linked_path), "linked:%s", name_of(root).text);
}

static int make_holder(struct task *task, struct overlay *overlay)
{
    struct overlay_node *holder = NULL;
    int err = node_create(task, overlay, &(struct new_inode){.mode = LINUX_S_IFDIR}, &holder);
    if (err < 0)
        return err;
    if (overlay->linked) { /* Another task made one while we blocked. */
        inode_put(&holder->inode);
        return 0;
    }
    holder->record->layer_path = overlay->linked_path;
    overlay->linked = holder;
    return 0;
}

int stored_hold(struct task *task, struct overlay_node *node)
{
    if (!node->record || !node->pinned)
        return 0;
    struct overlay *overlay = overlay_of(node);
    int err = overlay->linked ? 0 : make_holder(task, overlay);
    struct number_text name = name_of(node);
    if (err < 0 || !node->pinned || names_find(&overlay->linked->names, name.text))
        return err;
    err = stored_note_name(overlay->linked, name.text);
    return err < 0 || names_add(&overlay->linked->names, name.text, &node->inode) ? err : -ENOSPC;
}

void stored_let_go(struct overlay_node *node)
{
    struct overlay_node *holder = overlay_of(node)->linked;
    if (!holder)
        return;
    struct number_text name = name_of(node);
    struct name_entry *entry = names_find(&holder->names, name.text);
    /* Without memory it stays, which only wastes its room. */
    if (!entry || stored_note_name(holder, name.text) < 0)
        return;
    inode_put(TAKE(entry->inode));
    names_remove(&holder->names, entry);
}
