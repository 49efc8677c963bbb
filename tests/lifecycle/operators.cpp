// C++'s contract for operator new. Built as a program or as a plugin. With REPLACED, the operators
// of replacement.cpp must get every call.
#include <new>
#include <pthread.h>
#include <stdint.h>

extern "C" int plugin_run();
extern "C" int replaced_calls;

namespace
{

void *volatile escaped;
int handler_calls, cleanups;

struct Guard {
    ~Guard() { cleanups++; }
};

void give_up_the_third_time()
{
    if (++handler_calls == 3)
        std::set_new_handler(nullptr);
}

bool throws(void *(*form)(size_t))
{
    try {
        escaped = form(SIZE_MAX / 4);
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

void *exit_thread(void *)
{
    Guard guard;
    pthread_exit(nullptr);
}

void use_each_form()
{
    operator delete(escaped = operator new(40));
    operator delete(escaped = operator new(40), 40);
    operator delete[](escaped = operator new[](0));
    operator delete[](escaped = operator new[](400), 400);
    operator delete(escaped = operator new(40, std::nothrow), std::nothrow);
    operator delete[](escaped = operator new[](40, std::nothrow), std::nothrow);
}

} // namespace

int plugin_run()
{
#ifdef REPLACED
    int before = replaced_calls;
    use_each_form();
    return replaced_calls - before == 12 ? 0 : 1;
#endif
    use_each_form();
    if (!throws(operator new) ||
        !throws(operator new[]) || operator new(SIZE_MAX / 4, std::nothrow))
        return 2;
    std::set_new_handler(give_up_the_third_time);
    if (!throws(operator new) || handler_calls != 3)
        return 3;
#ifndef LLVM_RUNTIME // its unwinder and glibc's pthread_exit do not mix, with or without us
    pthread_t thread;
    pthread_create(&thread, nullptr, exit_thread, nullptr);
    pthread_join(thread, nullptr);
    return cleanups == 1 ? 0 : 4;
#endif
    return 0;
}

int main()
{
    return plugin_run();
}
