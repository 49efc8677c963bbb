/* Runs a job that opens files with a table of descriptors that is not the program's.
 *
 * An open takes the lowest free number, which can defeat another thread's close(0); open(), and
 * it fails when the program has used every number. A table of descriptors belongs to a thread, so
 * in just those two cases one is made for the length of the job, while the caller waits. */
#pragma once

/* Runs job(data) once and returns its result. The job may see none of the process's descriptors,
 * and must close what it opens. Outside a turn (output_turn.h) it is simply called. */
int private_fds_run(int (*job)(void *data), void *data);
