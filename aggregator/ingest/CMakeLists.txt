fs_library(ingest SOURCES delivery.c service.c transit.c USES fs_store fs_signature fs_rpc)
