/* The service of docs/leaks.md. It answers each line of its input with a price. */
#include <iostream>
#include <map>
#include <string>
#include <unordered_map>

struct Catalog {
    std::unordered_map<size_t, std::string> items;
    void load();
};

struct Sessions {
    std::map<std::string, std::string> carts;
    void open(const std::string &customer);
    void close(const std::string &customer);
};

void Catalog::load()
{
    for (size_t id = 0; id < 400000; id++)
        items[id].assign(400, 'd');
}

void Sessions::open(const std::string &customer)
{
    carts["cart:" + customer].resize(2000);
}

void Sessions::close(const std::string &customer)
{
    carts.erase(customer);
}

int main()
{
    Catalog catalog;
    Sessions sessions;
    catalog.load();
    for (std::string customer; std::getline(std::cin, customer);) {
        sessions.open(customer);
        std::cout << catalog.items[customer.size()].size() << std::endl;
        sessions.close(customer);
    }
}
