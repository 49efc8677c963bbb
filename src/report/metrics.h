/* SGIPOOL_METRICS: the figures in Prometheus's text format. Call these two in a turn. */
#pragma once

/* Does nothing without the setting, and says once if it cannot write. */
void metrics_write(void);
void metrics_remove(void);

/* At start-up, and in the child of a fork. */
void metrics_start(void);
