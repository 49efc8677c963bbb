/* SGIPOOL_BACKGROUND: a thread that keeps time for a process that makes no calls. */
#pragma once

/* At the end of start-up, and in the child of a fork. It does nothing without the setting. */
void background_start(void);
