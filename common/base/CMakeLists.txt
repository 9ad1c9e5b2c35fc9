fs_library(base
	SOURCES arena.c array.c buffer.c clock.c config.c error.c file.c hash.c hash_index.c health.c helper.c limit.c
		log.c map.c meter.c metrics.c moment.c options.c packet.c procfs.c random.c scratch.c sparse.c text.c watchdog.c
	USES Threads::Threads PkgConfig::inih PkgConfig::libutf8proc PkgConfig::libxxhash)
