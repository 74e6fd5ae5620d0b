/* What layer.c shares with the code that fills an index. */
#pragma once

#include "store/layer.h"

uint64_t layer_hash_name(const void *parent, const char *name);
void layer_free_entry(struct layer_index *index, struct layer_entry *entry);
/* Frees a list of nodes, with the entries in them. */
void layer_free_nodes(struct layer_index *index, struct list *nodes);
