/* Keeps the pool and libc from both sitting on free memory. When one of them grows and the two
 * would hold much more than the program has ever used at once, the other gives its idle memory
 * back. A program that alternates between small and large blocks so needs the room of one phase. */
#pragma once

#include "base/compiler.h"

void balance_before_pool_grows(void);
/* bytes is what the thread has asked of libc since its last call, the coming request included. */
void balance_before_libc_grows(size_t bytes, size_t coming);
