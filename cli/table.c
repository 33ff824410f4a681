#include "cli/table.h"

#include "common/text.h"

void table_write(struct buffer *out, table_row *rows, size_t count)
{
	int widths[TABLE_COLUMNS] = { 0 };
	for (size_t r = 0; r < count; r++)
		for (size_t c = 0; c < TABLE_COLUMNS; c++)
			widths[c] = (int)size_max((size_t)widths[c], slice_of_string(rows[r][c]).len);
	for (size_t r = 0; r < count; r++) {
		for (size_t c = 0; c < TABLE_COLUMNS && rows[0][c]; c++) {
			struct slice cell = slice_of_string(rows[r][c]);
			text_add_printable(out, cell);
			if (c + 1 < TABLE_COLUMNS && rows[0][c + 1])
				buffer_printf(out, "%*s", widths[c] - (int)cell.len + 2, "");
		}
		buffer_add_byte(out, '\n');
	}
}
