/* Connects to api.test:80 and starts programs, many times, under a fast timer whose handler has SA_RESTART.
 * Prints how many of those calls failed. */
#include <netdb.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROUNDS = 200 };

static void ignore(int signal_number)
{
	(void)signal_number;
}

static int request_fails(const struct addrinfo *server)
{
	int fd = socket(server->ai_family, SOCK_STREAM, 0);
	char reply[16];
	int failed = connect(fd, server->ai_addr, server->ai_addrlen) < 0 ||
		     dprintf(fd, "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n") < 0 ||
		     read(fd, reply, sizeof reply) <= 0;
	close(fd);
	return failed;
}

/* An interval timer would outlive exec, so the signals come from the parent, and are ignored by default. */
static int exec_fails(void)
{
	pid_t child = fork();
	if (child == 0) {
		execl("/bin/true", "true", NULL);
		_exit(1);
	}
	int status = 1;
	while (waitpid(child, &status, WNOHANG) == 0)
		kill(child, SIGURG);
	return status != 0;
}

int main(void)
{
	struct addrinfo *server;
	if (getaddrinfo("api.test", "80", &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &server) != 0)
		return 1;
	const struct sigaction restarting = { .sa_handler = ignore, .sa_flags = SA_RESTART };
	sigaction(SIGALRM, &restarting, NULL);
	sigaction(SIGURG, &restarting, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	int failures = 0;
	for (int i = 0; i < ROUNDS; i++)
		failures += request_fails(server) + exec_fails();
	printf("%d\n", failures);
	return 0;
}
