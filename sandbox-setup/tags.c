#include "sandbox-setup/tags.h"

struct tag {
	struct list link;
	uint64_t cookie;
	struct image *image;
	uint32_t pid;
};

void tags_init(struct tags *tags)
{
	tags->by_cookie = (struct table){ 0 };
	list_init(&tags->by_age);
}

struct image *tags_take(struct tags *tags, uint64_t cookie, uint32_t *pid)
{
	struct slice key = slice_of(&cookie, sizeof cookie);
	AUTO(freep) struct tag *tag = table_get(&tags->by_cookie, key);
	if (!tag)
		return NULL;
	table_remove(&tags->by_cookie, key);
	list_remove(&tag->link);
	*pid = tag->pid;
	return tag->image;
}

static void drop(struct tags *tags, uint64_t cookie)
{
	uint32_t pid;
	image_release(tags_take(tags, cookie, &pid));
}

static void drop_oldest(struct tags *tags)
{
	drop(tags, CONTAINER_OF(tags->by_age.next, struct tag, link)->cookie);
}

void tags_free(struct tags *tags)
{
	while (tags->by_cookie.count)
		drop_oldest(tags);
	table_free(&tags->by_cookie);
}

void tags_put(struct tags *tags, uint64_t cookie, struct image *image, uint32_t pid)
{
	drop(tags, cookie);
	if (tags->by_cookie.count == TAGS_MAX_COUNT)
		drop_oldest(tags);
	AUTO(freep) struct tag *tag = malloc(sizeof *tag);
	if (!tag)
		return;
	*tag = (struct tag){ .cookie = cookie, .pid = pid };
	if (!table_put(&tags->by_cookie, slice_of(&tag->cookie, sizeof tag->cookie), tag))
		return;
	tag->image = image_hold(image);
	list_append(&tags->by_age, &MOVE(tag)->link);
}
