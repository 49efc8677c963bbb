/* Listens for SGIPOOL_SIGNAL. */
#pragma once

#include "base/compiler.h"

void listener_start(void (*handler)(int number));
/* Says so if the program has replaced the handler. False from then on, or if there is no signal. */
bool listener_check(void);
