fs_library(trace
	SOURCES
		access.c client.c dumpers.c hold.c oom.c proof.c requests.c round.c service.c stops.c tracer.c visit.c
		breakpoint.c catch.c catch_verb.c catches.c entitlement.c family.c halt.c hit.c parking.c pause.c
		regsets_x86_64.c throws.c tracees.c
		brake.c copy.c escrow.c exits.c hearing.c passes.c programs.c suspects.c wire.c
	USES fs_capture fs_sample)
