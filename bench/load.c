/* load PORT CONNECTIONS REQUESTS ROWS [PAUSE_MS]: asks a service on loopback for ROWS rows at a
 * time. The connections share the REQUESTS out, and each waits for its answer and then pauses. */
#include "bench.h"

#include <arpa/inet.h>
#include <strings.h>

static size_t port, connections, each, rows, pause_ms;
static double *latencies;

static void require(int holds, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "load: %s\n", otherwise);
        exit(1);
    }
}

static FILE *connect_to_service(void)
{
    struct sockaddr_in address = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct timeval patience = {.tv_sec = 60};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    require(connect(fd, (struct sockaddr *)&address, sizeof address) == 0, "cannot connect");
    return fdopen(fd, "r");
}

/* Returns whether the service keeps the connection open. */
static int read_answer(FILE *stream)
{
    char text[1 << 16];
    size_t left = 0;
    int stays_open = 1;
    require(fgets(text, sizeof text, stream) && strstr(text, " 200 "), "a request failed");
    while (fgets(text, sizeof text, stream) && text[0] != '\r') {
        if (strncasecmp(text, "content-length:", 15) == 0)
            left = strtoul(text + 15, NULL, 10);
        stays_open &= strncasecmp(text, "connection: close", 17) != 0;
    }
    require(left > 30 * rows, "an answer lacks rows");
    for (size_t got; left; left -= got) {
        got = fread(text, 1, left < sizeof text ? left : sizeof text, stream);
        require(got > 0, "an answer was cut short");
    }
    return stays_open;
}

static void *ask(void *number)
{
    size_t first = (uintptr_t)number * each;
    usleep((useconds_t)(1000 * pause_ms * (uintptr_t)number / connections));
    FILE *stream = connect_to_service();
    for (size_t request = first; request < first + each; request++) {
        double start = now();
        dprintf(fileno(stream), "GET /%zu/%zu HTTP/1.1\r\nHost: localhost\r\n\r\n", rows, request);
        if (!read_answer(stream)) {
            fclose(stream);
            stream = connect_to_service();
        }
        latencies[request] = now() - start;
        if (pause_ms)
            usleep((useconds_t)(1000 * pause_ms));
    }
    fclose(stream);
    return NULL;
}

int main(int argc, char **argv)
{
    port = argument(argv, 1);
    connections = argument(argv, 2);
    each = argument(argv, 3) / connections;
    rows = argument(argv, 4);
    pause_ms = argc > 5 ? argument(argv, 5) : 0;
    latencies = calloc(each * connections, sizeof *latencies);
    double start = now();
    run_threads(connections, ask);
    printf("{\"seconds\": %.6f, \"latencies_ms\": [", now() - start);
    for (size_t i = 0; i < each * connections; i++)
        printf("%s%.3f", i ? "," : "", latencies[i] * 1e3);
    puts("]}");
}
