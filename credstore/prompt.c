#include "credstore/prompt.h"

#include "credstore/secret.h"

#include <fcntl.h>
#include <openssl/ui.h>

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
	if (is_read)
		buffer_commit(answer, strlen(line));
	return is_read || error_invalid(err, "nothing was entered");
}
