/* For validators, which return NULL or what is wrong. */
#pragma once

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return #condition;                                                                     \
    } while (0)
#define DELEGATE(check)                                                                            \
    do {                                                                                           \
        const char *problem = (check);                                                             \
        if (problem)                                                                               \
            return problem;                                                                        \
    } while (0)
