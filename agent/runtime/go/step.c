/* From a frame of Go's code to its caller's, also where that lies on another stack. */
#include "agent/runtime/go/internal.h"

enum {
	WORD = sizeof(uint64_t),
	/* For a thread that C has started, Go 1.19 only estimates where the stack ends. */
	FOREIGN_FRAMES = 2048,
};

void fs_go_plan(const struct fs_go_binary *binary, const struct fs_go_layout *layout,
		struct fs_chain_plan *ret)
{
	const struct fs_chain_read reads[FS_GO_HEAD_WORDS] = {
		[FS_GO_G] = { FS_HEAD_THREAD_POINTER, layout->g },
		[FS_GO_M] = { FS_GO_G, FS_GO_G_M },
		[FS_GO_G0] = { FS_GO_M, FS_GO_M_G0 },
		[FS_GO_G0_LOW] = { FS_GO_G0, FS_GO_G_LOW },
		[FS_GO_G0_SP] = { FS_GO_G0, FS_GO_G_SP },
		[FS_GO_G0_HIGH] = { FS_GO_G0, FS_GO_G_HIGH },
		[FS_GO_CURG] = { FS_GO_M, layout->curg },
		[FS_GO_CURG_LOW] = { FS_GO_CURG, FS_GO_G_LOW },
		[FS_GO_CURG_SP] = { FS_GO_CURG, FS_GO_G_SP },
		[FS_GO_CURG_HIGH] = { FS_GO_CURG, FS_GO_G_HIGH },
		[FS_GO_CURG_PC] = { FS_GO_CURG, FS_GO_G_PC },
		[FS_GO_VDSO_SP] = { FS_GO_M, layout->vdso_sp },
		[FS_GO_GSIGNAL] = { FS_GO_M, layout->gsignal },
		[FS_GO_GSIGNAL_HIGH] = { FS_GO_GSIGNAL, FS_GO_G_HIGH },
		[FS_GO_INTERRUPTED_SP] = { FS_GO_GSIGNAL_HIGH, fs_go_interrupted_sp_offset() },
	};
	bool has_c = binary->elf->parts[FS_ELF_EH_FRAME].size;
	*ret = (struct fs_chain_plan){
		.head_reads = FS_GO_HEAD_WORDS - FS_HEAD_GIVEN,
		.stack_count = layout->vdso_sp ? 5 : 4,
		.stacks = { { FS_GO_G0_LOW, FS_GO_G0_SP, FS_GO_G0_HIGH, has_c ? FOREIGN_FRAMES : 0 },
			    { FS_GO_CURG_LOW, FS_GO_CURG_SP, FS_GO_CURG_HIGH, 0 },
			    { FS_GO_CURG_LOW, FS_GO_INTERRUPTED_SP, FS_GO_CURG_HIGH, 0 },
			    { FS_GO_G0_LOW, FS_GO_INTERRUPTED_SP, FS_GO_G0_HIGH, 0 },
			    { FS_GO_CURG_LOW, FS_GO_VDSO_SP, FS_GO_CURG_HIGH, 0 } },
	};
	memcpy(ret->head, reads + FS_HEAD_GIVEN, ret->head_reads * sizeof *reads);
}

static void begin_route(struct fs_go_route *route, uint64_t walk, const struct fs_chain *chain)
{
	if (route->walk == walk)
		return;
	*route = (struct fs_go_route){ .walk = walk };
	if (chain)
		memcpy(route->head, chain->head, sizeof route->head);
	route->goroutine_sp = route->head[FS_GO_CURG_SP];
	route->system_sp = route->head[FS_GO_G0_SP];
}

static enum fs_stepped stop(struct fs_stepping *stepping, enum fs_stack_end end)
{
	stepping->end = end;
	return FS_STOPPED;
}

/* The other stack was not copied with the registers. */
static enum fs_stepped stop_late(struct fs_go_route *route, struct fs_stepping *stepping)
{
	route->is_late = true;
	return stop(stepping, FS_END_LATE);
}

static enum fs_stepped go_to(struct fs_stepping *stepping, uint64_t ip, uint64_t sp)
{
	stepping->registers->value[FS_REGISTER_IP] = ip;
	stepping->registers->value[FS_REGISTER_SP] = sp;
	stepping->registers->known =
		1U << FS_REGISTER_IP | 1U << FS_REGISTER_SP; /* Go's calls preserve nothing */
	return FS_STEPPED;
}

/* `top` is the address of the return address. */
static enum fs_stepped return_from(const struct fs_go_place *place, struct fs_stepping *stepping,
				   uint64_t top)
{
	uint64_t ip = 0;
	uint32_t known = stepping->registers->known;
	if (!fs_memory_read(stepping->memory, top, &ip, sizeof ip))
		return stop(stepping, FS_END_COPY);
	go_to(stepping, ip, top + WORD);
	if (stepping->is_interrupted && !place->size) /* what C calls directly keeps C's registers */
		stepping->registers->known = known;
	else if (!stepping->is_interrupted && place->role == FS_GO_ENTERS_FROM_C)
		fs_go_restore_for_c(stepping->memory, top, stepping->registers);
	else if (!stepping->is_interrupted && place->role == FS_GO_SIGPANIC && place->size)
		fs_go_restore_frame_pointer(stepping->memory, top, stepping->registers);
	stepping->caller_is_interrupted = place->role == FS_GO_INJECTED || place->role == FS_GO_SIGPANIC;
	return FS_STEPPED;
}

static enum fs_stepped return_to_goroutine(struct fs_go_route *route, const struct fs_go_place *place,
					   struct fs_stepping *stepping)
{
	const uint64_t *head = route->head;
	bool has_left = place->role == FS_GO_LEAVES_FOR_G0;
	/* The scheduler begins g0's stack anew, and its work is no goroutine's. */
	if (has_left && (route->has_scheduled || (head[FS_GO_M] && !head[FS_GO_CURG])))
		return stop(stepping, FS_END_ROOT);
	if (!head[FS_GO_M])
		return stop_late(route, stepping);
	uint64_t sp = route->goroutine_sp;
	if (sp < head[FS_GO_CURG_LOW] || sp >= head[FS_GO_CURG_HIGH])
		return stop(stepping, FS_END_CORRUPT);
	route->goroutine_sp = 0;
	route->system_seen = stepping->registers->value[FS_REGISTER_SP];
	return has_left ? go_to(stepping, head[FS_GO_CURG_PC], sp)
			: return_from(place, stepping, sp + (uint64_t)place->size);
}

/*
 * The function has a frame on each stack. That on the goroutine's lies just below where the call into C left
 * off. That on g0's starts with the place of the callback before it.
 */
static enum fs_stepped return_to_c(struct fs_go_route *route, const struct fs_go_place *place,
				   struct fs_stepping *stepping)
{
	uint64_t sp = route->system_sp;
	if (!route->head[FS_GO_M])
		return stop_late(route, stepping);
	if (sp <= route->system_seen)
		return stop(stepping, FS_END_CORRUPT);
	route->goroutine_sp = stepping->registers->value[FS_REGISTER_SP] + (uint64_t)place->size + WORD;
	route->system_seen = sp;
	route->system_sp = fs_memory_word(stepping->memory, sp, WORD);
	return return_from(place, stepping, sp + (uint64_t)place->size);
}

static enum fs_stepped return_from_signal(struct fs_stepping *stepping)
{
	struct fs_go_signal signal;
	if (!fs_go_read_signal(stepping->memory, stepping->registers->value[FS_REGISTER_SP], &signal))
		return stop(stepping, FS_END_COPY);
	*stepping->registers = signal.registers;
	return FS_STEPPED;
}

/* For a function that has moved the stack pointer to call C or the vDSO. */
static enum fs_stepped return_by_keeper(struct fs_go_route *route, const struct fs_go_place *place,
					struct fs_stepping *stepping)
{
	const struct fs_go_stance *stance = &place->stance;
	stepping->switches_stack = true;
	uint64_t top = stepping->registers->value[stance->keeper] + (uint64_t)stance->keeper_size;
	if (return_from(place, stepping, top) == FS_STEPPED)
		return FS_STEPPED;
	return route->head[FS_GO_M] ? FS_STOPPED : stop_late(route, stepping);
}

static enum fs_stepped leave(struct fs_go_route *route, const struct fs_go_place *place,
			     struct fs_stepping *stepping)
{
	const struct fs_go_stance *stance = &place->stance;
	const struct fs_registers *registers = stepping->registers;
	uint64_t sp = registers->value[FS_REGISTER_SP];
	bool switches = place->role == FS_GO_CALLS_ON_G0 || place->role == FS_GO_LEAVES_FOR_G0 ||
			place->role == FS_GO_CALLS_BACK;
	if (switches && stance->footing == FS_GO_SWITCHED) {
		stepping->switches_stack = true;
		return (place->role == FS_GO_CALLS_BACK ? return_to_c : return_to_goroutine)(route, place,
											     stepping);
	}
	if (!switches && stance->has_keeper && place->size >= stance->keeper_size &&
	    fs_register_is_known(registers, stance->keeper))
		return return_by_keeper(route, place, stepping);
	if (stance->has_slot &&
	    !fs_memory_read(stepping->memory, sp + (uint64_t)stance->slot, &sp, sizeof sp))
		return stop(stepping, FS_END_COPY);
	if (stance->footing != FS_GO_AT_HOME && !stance->has_slot)
		return stop(stepping, FS_END_NO_RULE);
	if (place->size >= 0)
		return return_from(place, stepping, sp + (uint64_t)place->size);
	return place->size == -WORD && fs_register_is_known(registers, FS_GO_VFORK_RETURN)
		       ? go_to(stepping, registers->value[FS_GO_VFORK_RETURN], sp)
		       : stop(stepping, FS_END_CORRUPT);
}

enum fs_stepped fs_go_step(void *context, struct fs_stepping *stepping)
{
	struct go *go = context;
	const struct fs_mapping *mapping = stepping->mapping;
	if (!mapping || mapping->module != go->program->module || !mapping->has_bias ||
	    (stepping->site && stepping->site->rule))
		return FS_NOT_MINE;
	/* No call precedes the trampoline of a signal. */
	uint64_t address = stepping->registers->value[FS_REGISTER_IP] - mapping->bias;
	address -= !stepping->is_interrupted && address != go->program->landmarks.signal_return;
	const struct fs_go_place *place = fs_go_place_get(go->program, address, stepping->walk);
	if (!place)
		return FS_NOT_MINE;
	stepping->site = &place->site;
	stepping->inlined = place->inlined;
	stepping->inlined_count = place->inlined_count;

	begin_route(&go->route, stepping->walk, stepping->chain);
	go->route.has_scheduled |= place->role == FS_GO_SCHEDULES;
	if (place->role == FS_GO_ROOT ||
	    (place->role == FS_GO_RESUMES && place->stance.footing == FS_GO_SWITCHED))
		return stop(stepping, FS_END_ROOT);
	if (place->role == FS_GO_SIGNAL_RETURN)
		return return_from_signal(stepping);
	return place->has_size ? leave(&go->route, place, stepping) : stop(stepping, FS_END_NO_RULE);
}

struct fs_error *fs_go_finish(void *context, const struct fs_walk_input *input, struct fs_walk *walk)
{
	struct go *go = context;
	begin_route(&go->route, walk->number, input->chain);
	walk->is_late |= go->route.is_late;
	return NULL;
}
