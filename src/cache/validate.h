/* The whole-heap validator, which only the checked build has. Returns NULL, or what is wrong. */
#pragma once

/* Other threads must leave the heap alone meanwhile. */
const char *validate_heap(void);
/* The same at any time, but it checks nothing while another thread has a cache. */
const char *validate_heap_if_alone(void);
