// The service of scripts/bench_services.py in C++: a pool of threads, each serving a connection.
#include "../bench.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

using Row = std::map<std::string, std::string>;
using Rows = std::vector<std::shared_ptr<Row>>;

enum { THREADS = 16, PAGE = 500, KEEP_ONE_IN = 100 };

static std::array<std::shared_ptr<Row>, 1000> cache;
static std::mutex cache_lock;
static int listener;

static Rows fetch(size_t count, uint64_t random)
{
    Rows rows;
    for (size_t number = 0; number < count; number++) {
        if (number && number % PAGE == 0)
            usleep(2000);
        Row &row = *rows.emplace_back(std::make_shared<Row>());
        row["id"] = std::to_string(number);
        row["name"] = "row-" + row["id"];
        row["body"] = std::string(30 + pick(&random, 1501), 'x');
        if (pick(&random, KEEP_ONE_IN) == 0) {
            std::lock_guard<std::mutex> guard(cache_lock);
            cache[pick(&random, cache.size())] = rows.back();
        }
    }
    return rows;
}

static std::string to_json(const Rows &rows)
{
    std::string json = "[";
    for (const auto &row : rows) {
        json += row == rows.front() ? "{" : ",{";
        for (const auto &[key, value] : *row)
            json.append('"' + key).append("\":\"" + value).append("\",");
        json.back() = '}';
    }
    json += ']';
    return json;
}

static void answer(int fd, const char *path)
{
    char *seed;
    size_t count = strtoul(path + 1, &seed, 10);
    Rows rows = fetch(count, strtoul(seed + 1, nullptr, 10));
    std::string json = to_json(rows);
    std::string head = "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: " +
                       std::to_string(json.size()) + "\r\n\r\n";
    send(fd, head.data(), head.size(), MSG_NOSIGNAL | MSG_MORE);
    send(fd, json.data(), json.size(), MSG_NOSIGNAL);
}

static void *serve(void *)
{
    for (int fd; (fd = accept(listener, nullptr, nullptr)) >= 0;) {
        FILE *stream = fdopen(fd, "r");
        std::string path = "/0/0";
        for (char line[256]; fgets(line, sizeof line, stream);)
            if (strncmp(line, "GET /", 5) == 0)
                path = line + 4;
            else if (line[0] == '\r')
                answer(fd, path.c_str());
        fclose(stream);
    }
    return nullptr;
}

int main(int, char **argv)
{
    auto port = static_cast<uint16_t>(argument(argv, 1));
    sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    int on = 1;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (bind(listener, reinterpret_cast<sockaddr *>(&address), sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        perror("cannot listen");
        return 1;
    }
    run_threads(THREADS, serve);
}
