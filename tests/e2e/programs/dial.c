/* dial ADDRESS: makes one request to port 80. It looks up no name, so it can be linked statically. */
#include <arpa/inet.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct sockaddr_in server = { .sin_family = AF_INET, .sin_port = htons(80) };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	char reply[256];
	return argc != 2 || inet_pton(AF_INET, argv[1], &server.sin_addr) != 1 ||
	       connect(fd, (struct sockaddr *)&server, sizeof server) < 0 ||
	       dprintf(fd, "GET / HTTP/1.1\r\nHost: %s\r\n\r\n", argv[1]) < 0 ||
	       read(fd, reply, sizeof reply) <= 0;
}
