fs_library(filing SOURCES filer.c handover.c reporter.c reporting.c storms.c USES fs_crash fs_discover fs_uplink)
