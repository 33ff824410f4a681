#include "console/console.h"

#include "audit/log.h"
#include "audit/reader.h"
#include "cli/commands.h"
#include "proxy/control.h"
#include "proxy/rendezvous.h"

#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

static const char usage[] =
	"usage: postern console [OPTION...]\n\n"
	"Serves the web console, and prints the link that opens it. Whoever has the link has your rights "
	"over\n"
	"sandboxes and their policies, until the console ends.\n\n"
	"  --log FILE          Show this log in place of the default one\n"
	"  --daemon SOCKET     Ask only this shared proxy, and show its log\n"
	"  --listen [IP:]PORT  By default a free port on 127.0.0.1\n"
	"  --url URL           The https address by which browsers know it, if not by loopback\n"
	"  --certificate FILE  Speak TLS with this chain, in PEM; needed beyond loopback\n"
	"  --key FILE          The certificate's key\n";

static struct console *running;

static void interrupt(UNUSED int number)
{
	console_interrupt(running);
}

static void handle_signals(void (*handler)(int))
{
	const struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART };
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}

/* Each page reads the log for itself, which a pipe would not bear. */
static bool check_log(const char *path, struct error *err)
{
	struct stat status;
	bool exists = stat(path, &status) == 0;
	if (strcmp(path, "-") == 0 || (exists && !S_ISREG(status.st_mode)))
		return error_invalid(err, "the log %s is not a file", path);
	AUTO(audit_reader_freep)
	struct audit_reader *reader =
		audit_reader_open(&(struct audit_reader_options){ .path = path, .follows = true }, err);
	if (reader && !exists)
		report("nothing has been logged in %s yet", path);
	return reader;
}

/* A shared proxy knows where it logs. */
static char *find_log(const char *daemon, struct error *err)
{
	if (!daemon)
		return audit_log_default_path(true, err);
	AUTO(fd_closep) int socket = rendezvous_connect(daemon, err);
	json_auto_t *welcome =
		socket < 0 ? NULL : control_ask(socket, json_pack("{ss}", "type", "hello"), NULL, err);
	if (!welcome)
		return NULL;
	const char *named = json_text_at(json_object_get(welcome, "files"), "log");
	if (!*named)
		return find_log(NULL, err);
	char *log = strdup(named);
	if (!log)
		error_memory(err);
	return log;
}

static bool serve(struct console_options options, struct error *err)
{
	/* OpenSSL must not tidy up at exit, as an attendant may still be using it. */
	OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, NULL);
	AUTO(freep) char *usual_log = NULL;
	if (!options.log && !(options.log = usual_log = find_log(options.daemon, err)))
		return false;
	AUTO(console_freep)
	struct console *console = check_log(options.log, err) ? console_open(&options, err) : NULL;
	if (!console)
		return false;
	running = console;
	signal(SIGPIPE, SIG_IGN);
	handle_signals(interrupt);
	bool ok = ((puts(console_link(console)) != EOF && fflush(stdout) == 0) ||
		   error_errno(err, "cannot write the link")) &&
		  console_run(console, err);
	handle_signals(SIG_DFL);
	return ok;
}

int command_console(int argc, char **argv)
{
	struct console_options options = { 0 };
	for (int i = 1; i < argc; i++) {
		if (command_is_help(argv[i])) {
			fputs(usage, stdout);
			return EXIT_SUCCESS;
		}
		if (!command_option(argv, &i, "--log", &options.log) &&
		    !command_option(argv, &i, "--daemon", &options.daemon) &&
		    !command_option(argv, &i, "--listen", &options.listen) &&
		    !command_option(argv, &i, "--url", &options.url) &&
		    !command_option(argv, &i, "--certificate", &options.certificate) &&
		    !command_option(argv, &i, "--key", &options.key)) {
			report("%s is no option, or lacks its value; see `postern console --help`", argv[i]);
			return EXIT_USAGE;
		}
	}
	struct error err;
	if (serve(options, &err))
		return EXIT_SUCCESS;
	report("%s", err.cause);
	return EXIT_FAILURE;
}
