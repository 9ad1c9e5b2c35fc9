fs_library(signature SOURCES crash.c fingerprint.c name.c rules.c USES fs_proto)
