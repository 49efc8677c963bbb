/* The out-of-memory loop: give back what we hold, call the handler, try again. */
#pragma once

#include "alloc/request.h"

/* Finds the handler that the settings name. */
void oom_start(void);

/* For a request whose attempt has failed. Returns a block, or NULL with errno set. */
void *oom_serve(struct request *request);
