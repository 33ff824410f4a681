/* Text in columns. */
#pragma once

#include "common/buffer.h"

enum { TABLE_COLUMNS = 9 };

typedef const char *table_row[TABLE_COLUMNS];

/* The first row has the headings. Cells are escaped for a terminal. */
void table_write(struct buffer *out, table_row *rows, size_t count);
