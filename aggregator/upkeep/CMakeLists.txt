fs_library(upkeep SOURCES audit_files.c backup.c keeper.c migrate.c USES fs_relay fs_symbols)
