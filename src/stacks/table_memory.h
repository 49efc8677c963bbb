/* Memory for tables that only grow. They take no lock, so they can be used from a signal handler
 * and survive a fork at any moment. */
#pragma once

#include "base/compiler.h"

/* Zeroed, and never freed. NULL if the system refuses. For sizes of a few KiB at most. */
void *table_memory_alloc(size_t size);

/* A chain is published by the release in PREPEND, which pairs with the acquire in FIRST. */
#define FIRST(chain) __atomic_load_n(&(chain), __ATOMIC_ACQUIRE)
#define PREPEND(chain, node)                                                                       \
    for ((node)->next = FIRST(chain); !__atomic_compare_exchange_n(                                \
             &(chain), &(node)->next, node, true, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE);)
