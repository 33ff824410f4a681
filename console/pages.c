#include "console/pages.h"

#include "conf/shipped.h"

#include <limits.h>
#include <stdio.h>

/* With Trusted Types required and no policy allowed, the browser refuses to turn any string into markup. */
#define GUARDS \
	"Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " \
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " \
	"require-trusted-types-for 'script'; trusted-types 'none'\r\n" \
	"Cross-Origin-Opener-Policy: same-origin\r\n" \
	"Cross-Origin-Resource-Policy: same-origin\r\n" \
	"Referrer-Policy: no-referrer\r\n" \
	"X-Content-Type-Options: nosniff\r\n" \
	"Cache-Control: no-store\r\n"

static const struct folder {
	const char *name, *suffix, *type;
} folders[] = {
	{ "page", "html", "text/html" },
	{ "styles", "css", "text/css" },
	{ "modules", "js", "text/javascript" },
	{ "icons", "svg", "image/svg+xml" },
};

static void add_head(struct buffer *out, const char *status, const char *type, size_t len)
{
	buffer_printf(out,
		      "HTTP/1.1 %s\r\nContent-Type: %s; charset=utf-8\r\nContent-Length: %zu\r\n"
		      "Connection: close\r\n" GUARDS "\r\n",
		      status, type, len);
}

void pages_add_text(struct buffer *out, const char *status, const char *text)
{
	add_head(out, status, "text/plain", strlen(text) + 1);
	buffer_printf(out, "%s\n", text);
}

static bool is_at(const struct shipped_file *file, const struct folder *folder, const char *path)
{
	char own[PATH_MAX];
	snprintf(own, sizeof own, "/%s/%s.%s", folder->name, file->name, folder->suffix);
	return strcmp(file->folder, folder->name) == 0 && strcmp(path, own) == 0;
}

void pages_add_file(struct buffer *out, const char *path, bool has_body)
{
	if (strcmp(path, "/") == 0)
		path = "/page/index.html";
	for (const struct shipped_file *file = shipped_files; file->name; file++)
		for (const struct folder *folder = folders; folder < folders + COUNT_OF(folders); folder++)
			if (is_at(file, folder, path)) {
				add_head(out, "200 OK", folder->type, file->text.len);
				buffer_add(out, has_body ? file->text : SLICE_EMPTY);
				return;
			}
	pages_add_text(out, "404 Not Found", "There is no such page.");
}
