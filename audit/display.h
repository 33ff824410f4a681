/* Records as people read them. Times are local. */
#pragma once

#include "audit/entry.h"
#include "audit/paint.h"

/* What the rows of one listing share. Zeroed at first. */
struct display {
	char day[48];
	size_t sandbox_width, program_width;
};

enum { DISPLAY_ID_LEN = 6 };

/* One row, with the reason under it unless all went well. A new day gets a heading. */
void display_row(struct display *display, struct painter *painter, struct audit_entry *entry);

/* Every key of the record, one to a line. */
void display_in_full(struct painter *painter, struct audit_entry *entry);

/* Where it went and what it asked for, as in a row. */
void display_target(struct painter *painter, struct audit_entry *entry);
