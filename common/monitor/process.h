/* The metrics of this process that Prometheus's own clients give, under their usual names. */
#pragma once

void fs_process_metrics_refresh(void);
