/* Intrusive circular lists. A removed link points at itself, so removing it again is harmless. */
#pragma once

#include "base/macros.h"

struct list {
    struct list *next, *prev;
};

#define LIST_INITIALIZER(name)                                                                     \
    {                                                                                              \
        &(name), &(name)                                                                           \
    }

static inline void list_init(struct list *list)
{
    list->next = list->prev = list;
}

/* Of a head: it has no items. Of a link: it is in no list. */
static inline bool list_empty(const struct list *list)
{
    return list->next == list;
}

/* Inserts `link` before `head`, which is at the end of the list that `head` leads. */
static inline void list_append(struct list *head, struct list *link)
{
    link->next = head;
    link->prev = head->prev;
    head->prev->next = link;
    head->prev = link;
}

static inline void list_prepend(struct list *head, struct list *link)
{
    list_append(head->next, link);
}

static inline void list_remove(struct list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    list_init(link);
}

/* The first item, or NULL. */
#define list_first(head, type, member)                                                             \
    (list_empty(head) ? NULL : container_of((head)->next, type, member))

/* Both declare `item`. The safe one lets the body remove `item`, and no other. */
#define list_for_each(item, head, type, member)                                                    \
    for (__typeof__(type) *item = container_of((head)->next, type, member);                        \
         &item->member != (head); item = container_of(item->member.next, type, member))
#define list_for_each_safe(item, head, type, member)                                               \
    for (__typeof__(type) *item = container_of((head)->next, type, member),                        \
                          *item##_next = container_of(item->member.next, type, member);            \
         &item->member != (head);                                                                  \
         item = item##_next, item##_next = container_of(item->member.next, type, member))
