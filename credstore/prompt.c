#include "credstore/prompt.h"

#include "credstore/secret.h"

#include <fcntl.h>
#include <openssl/ui.h>

/* A terminal drops the rest of a longer line, and OpenSSL does not tell. */
enum { LONGEST_LINE = 4094 };

bool prompt_for_secret(const char *question, struct buffer *answer, struct error *err)
{
	/* Without a terminal, OpenSSL would read standard input, which is not ours. */
	AUTO(fd_closep) int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
	if (terminal < 0)
		return error_errno(err, "there is no terminal to ask at");
	char *line = (char *)buffer_reserve(answer, SECRET_MAX_SIZE);
	UI *ui = UI_new();
	bool is_read = line && ui && UI_add_input_string(ui, question, 0, line, 0, SECRET_MAX_SIZE - 1) > 0 &&
		       UI_process(ui) == 0;
	UI_free(ui);
	if (!is_read)
		return error_invalid(err, "nothing was entered");
	buffer_commit(answer, strlen(line));
	return strlen(line) <= LONGEST_LINE ||
	       error_limit(err, "a terminal takes at most %d bytes in a line; use a pipe or a file",
			   LONGEST_LINE);
}
