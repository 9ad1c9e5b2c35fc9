fs_library(enrol SOURCES enrol.c unit.c USES fs_core fs_manual)
