fs_library(filing SOURCES filer.c handover.c reporter.c reporting.c storms.c USES fs_crash fs_redact fs_uplink)
