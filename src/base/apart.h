/* Opens files apart from the program's descriptors.
 *
 * An open takes the lowest free number, which can defeat another thread's close(0); open(), and
 * it fails when the program has used every number. */
#pragma once

/* Runs job(data), which returns 0 or an errno, and returns its result. The job may see none of the
 * process's descriptors, must close what it opens, and is run again if it returns EMFILE.
 * Call this in a turn (turn.h). */
int apart_run(int (*job)(void *data), void *data);
