fs_library(intake SOURCES adopt.c catcher.c debuginfod.c indexer.c intake.c uploads.c USES fs_alert fs_ingest)
