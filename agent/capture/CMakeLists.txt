fs_library(capture SOURCES kernel_log.c last_words.c queue.c signals.c standard_error.c writer.c USES fs_runtime fs_proto)
