/* An intrusive, circular, doubly linked list. The head is a node too. A zeroed node is in no list. */
#pragma once

#include "common/base.h"

struct list {
	struct list *previous, *next;
};

static inline void list_init(struct list *head)
{
	head->previous = head->next = head;
}

static inline bool list_is_empty(const struct list *head)
{
	return head->next == head;
}

static inline bool list_is_linked(const struct list *node)
{
	return node->next;
}

static inline void list_append(struct list *head, struct list *node)
{
	*node = (struct list){ head->previous, head };
	head->previous->next = node;
	head->previous = node;
}

static inline void list_prepend(struct list *head, struct list *node)
{
	list_append(head->next, node);
}

/* Does nothing to a node that is in no list. */
static inline void list_remove(struct list *node)
{
	if (!list_is_linked(node))
		return;
	node->previous->next = node->next;
	node->next->previous = node->previous;
	*node = (struct list){ NULL, NULL };
}

/* NULL when the list is empty. */
#define LIST_FRONT(head, type, member) (list_is_empty(head) ? NULL : CONTAINER_OF((head)->next, type, member))

/* The body may remove `node`, and no other. */
#define LIST_EACH(node, head) \
	for (struct list * (node) = (head)->next, *node##_next = (node)->next; (node) != (head); \
	     (node) = node##_next, node##_next = (node)->next)
