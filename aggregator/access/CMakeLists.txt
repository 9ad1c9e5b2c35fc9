fs_library(access SOURCES certificates.c files.c generated.c service.c tokens.c USES fs_relay)
