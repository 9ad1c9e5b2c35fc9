/* Follows one path at a time, the untaken branch first, until one of them shows the way out. */
#include "agent/runtime/perfmap/machine_x86_64.h"

enum {
	INSTRUCTIONS_MAX = 8192,
	PATHS_MAX = 64,
	TARGETS_MAX = 1024,
	WINDOW_BYTES = 256,
	LOOK_BACK = 16,
	PAGE = 4096,
};

struct path {
	uint64_t at;
	struct fs_machine machine;
	bool has_called, has_popped;
	struct fs_way_out before_frame; /* set once it has built a frame */
};

struct search {
	const struct fs_lookahead *lookahead;
	struct path waiting[PATHS_MAX];
	uint64_t targets[TARGETS_MAX];
	size_t waiting_count, target_count, steps;
	uint64_t window_start;
	size_t window_size;
	uint8_t window[WINDOW_BYTES + 2 * FS_X86_SIZE_MAX];
	bool ends_in_call; /* some path met a call that does not return */
	bool is_doubtful;  /* some path left in a way that cannot be told */
	struct fs_way_out found;
};

enum outcome {
	GO_ON,
	DEAD_END,
	FOUND,
};

/* A capture has whole pages, so a window reaches into the next only if an instruction may. */
static const uint8_t *fetch(struct search *search, uint64_t address)
{
	const struct fs_lookahead *lookahead = search->lookahead;
	uint64_t left = lookahead->bounds.end - address, offset = address - search->window_start;
	if (address < lookahead->bounds.start || address >= lookahead->bounds.end)
		return NULL;
	if (offset < search->window_size && search->window_size - offset >= FS_MIN(left, FS_X86_SIZE_MAX))
		return search->window + offset;
	size_t size = FS_MIN(FS_MIN(left, WINDOW_BYTES), FS_MAX(PAGE - address % PAGE, FS_X86_SIZE_MAX));
	memset(search->window, 0, sizeof search->window);
	search->window_start = address;
	search->window_size = fs_code_read(&lookahead->source, address, search->window, size) ? size : 0;
	search->found.was_unreadable |= !search->window_size;
	return search->window_size ? search->window : NULL;
}

static enum outcome find(struct search *search, struct fs_way_out way)
{
	search->found = way;
	return FOUND;
}

static enum outcome give_up(struct search *search)
{
	search->is_doubtful = true;
	return DEAD_END;
}

static bool is_v8(const struct search *search)
{
	return search->lookahead->convention != FS_CONVENTION_C;
}

static bool is_told(struct fs_term term)
{
	return term.kind != FS_TERM_UNKNOWN && term.base < FS_X86_REGISTERS;
}

/* V8 moves a return address about as it adds and drops arguments. Its callers go by their frame pointers. */
static struct fs_term sp_beyond(struct fs_term ip)
{
	return ip.kind == FS_TERM_SAVED ? fs_term_sum(ip.base, ip.offset + FS_X86_WORD)
					: fs_term_sum(FS_X86_SP, 0);
}

static enum outcome leave(struct search *search, const struct path *path, int64_t dropped)
{
	const struct fs_machine *machine = &path->machine;
	struct fs_term sp = machine->registers[FS_X86_SP];
	struct fs_way_out way = { .ip = fs_machine_load(machine, sp, 0),
				  .fp = machine->registers[FS_X86_BP] };
	way.sp = is_v8(search) ? sp_beyond(way.ip) : fs_term_add(sp, FS_X86_WORD + dropped);
	if (path->before_frame.ip.kind) {
		way.sp = fs_term_add(path->before_frame.sp, -FS_X86_WORD);
		way.fp = path->before_frame.fp;
		way.caller_is_bare = true;
	}
	for (unsigned number = 0; !is_v8(search) && number < FS_X86_REGISTERS; number++)
		if (fs_term_equal(machine->registers[number], fs_term_sum(number, 0)))
			way.kept |= FS_X86_KEPT_BY_CALLS & 1U << number;
	return !machine->is_lost && is_told(way.ip) && is_told(way.sp) && (is_told(way.fp) || !is_v8(search))
		       ? find(search, way)
		       : give_up(search);
}

/* Sparkplug's code begins with `mov ebx, SIZE; mov r12, BYTECODE; call`, and gets its frame from that call.
 */
static bool calls_for_frame(const struct search *search, uint64_t call)
{
	uint8_t code[LOOK_BACK];
	const uint8_t *end = code + sizeof code;
	return fs_code_read(&search->lookahead->source, call - sizeof code, code, sizeof code) &&
	       end[-10] == 0x49 && end[-9] == 0xbc &&
	       (end[-15] == 0xbb || (end[-12] == 0x33 && end[-11] == 0xdb));
}

/* The interpreter's entry installs optimised code with a write barrier: `call; mov rcx, [rcx+N]; jmp rcx`. */
static bool jumps_on(struct search *search, uint64_t address)
{
	const uint8_t *code = fetch(search, address);
	return code && memcmp(code, "\x48\x8b\x49", 3) == 0 && memcmp(code + 4, "\xff\xe1", 2) == 0;
}

static enum outcome call(struct search *search, struct path *path, uint64_t address)
{
	if (search->lookahead->convention == FS_CONVENTION_V8_GENERATED && !jumps_on(search, path->at))
		return calls_for_frame(search, address) ? leave(search, path, 0)
							: find(search, fs_way_out_framed());
	path->has_called = true;
	fs_machine_clobber(&path->machine, (uint16_t)~FS_X86_KEPT_BY_CALLS);
	return GO_ON;
}

static bool is_new_target(struct search *search, uint64_t address)
{
	for (size_t i = 0; i < search->target_count; i++)
		if (search->targets[i] == address)
			return false;
	search->is_doubtful |= search->target_count == TARGETS_MAX;
	if (search->target_count == TARGETS_MAX)
		return false;
	search->targets[search->target_count++] = address;
	return true;
}

static bool leads_out(const struct search *search, uint64_t address)
{
	return address < search->lookahead->bounds.start || address >= search->lookahead->bounds.end;
}

static enum outcome branch(struct search *search, const struct path *path, uint64_t to)
{
	search->is_doubtful |= search->waiting_count == PATHS_MAX;
	if (search->waiting_count < PATHS_MAX && !leads_out(search, to) && is_new_target(search, to)) {
		search->waiting[search->waiting_count] = *path;
		search->waiting[search->waiting_count++].at = to;
	}
	return GO_ON;
}

/* A compiler may jump to code that shares the frame, as Sparkplug does to return. */
static enum outcome jump_away(struct search *search, const struct path *path)
{
	bool has_no_frame = search->lookahead->convention == FS_CONVENTION_V8_BUILTIN ||
			    path->machine.registers[FS_X86_BP].kind == FS_TERM_SAVED;
	return has_no_frame ? leave(search, path, 0) : DEAD_END;
}

static enum outcome jump(struct search *search, struct path *path, uint64_t to)
{
	if (leads_out(search, to))
		return jump_away(search, path);
	path->at = to;
	return is_new_target(search, to) ? GO_ON : DEAD_END;
}

/* V8's generated code enters other code through rcx, and WebAssembly's tables do by a word of their own. */
static enum outcome jump_indirectly(struct search *search, const struct path *path,
				    const struct fs_x86_instruction *instruction)
{
	bool enters = !instruction->has_index &&
		      instruction->rm == (instruction->in_memory ? FS_X86_NO_REGISTER : FS_X86_CX);
	return enters && is_v8(search) ? leave(search, path, 0) : jump_away(search, path);
}

static bool is_pop(const struct fs_x86_instruction *instruction)
{
	return instruction->opcode >> 3 == 0x58 >> 3;
}

static bool takes_frame_down(const struct fs_x86_instruction *instruction)
{
	/* From its own link, or from where a throw has left the handler's. */
	bool reloads = instruction->opcode == 0x8b && instruction->in_memory &&
		       instruction->reg == FS_X86_BP && instruction->rm != FS_X86_SP;
	return reloads || instruction->opcode == 0xc9 || fs_x86_moves(instruction, FS_X86_SP, FS_X86_BP) ||
	       (is_pop(instruction) && instruction->rm == FS_X86_BP);
}

/* In V8's code, building a frame or taking one down tells all. */
static enum outcome watch_frame(struct search *search, struct path *path,
				const struct fs_x86_instruction *instruction)
{
	const struct fs_machine *machine = &path->machine;
	bool has_popped = path->has_popped;
	path->has_popped = is_pop(instruction);
	if (takes_frame_down(instruction)) {
		/* The deoptimiser has no frame, and pops the frame pointer among all the other registers. */
		bool is_own = fs_term_equal(machine->registers[FS_X86_BP], fs_term_sum(FS_X86_BP, 0)) &&
			      !(has_popped && path->has_popped);
		return is_own ? find(search, fs_way_out_framed()) : give_up(search);
	}
	if (!fs_x86_moves(instruction, FS_X86_BP, FS_X86_SP))
		return GO_ON;
	struct fs_term sp = machine->registers[FS_X86_SP], ip = fs_machine_load(machine, sp, FS_X86_WORD);
	struct fs_way_out way = { .ip = ip, .sp = sp_beyond(ip), .fp = fs_machine_load(machine, sp, 0) };
	if (machine->is_lost || !is_told(way.ip) || !is_told(way.fp))
		return give_up(search);
	path->before_frame = way;
	return search->lookahead->convention == FS_CONVENTION_V8_GENERATED ? DEAD_END : GO_ON;
}

static enum outcome advance(struct search *search, struct path *path)
{
	struct fs_x86_instruction instruction;
	uint64_t address = path->at;
	const uint8_t *code = fetch(search, address);
	if (!code || !fs_x86_decode(code, &instruction)) {
		search->ends_in_call |= code && path->has_called;
		return DEAD_END;
	}
	path->at += instruction.size;
	enum fs_x86_flow flow = fs_x86_flow_of(&instruction);
	/* With a frame newly built, all that is left to learn is whether the code returns with it standing.
	 */
	if (path->before_frame.ip.kind && flow != FS_X86_STRAIGHT && flow != FS_X86_RETURN)
		return flow == FS_X86_BRANCH ? GO_ON : DEAD_END;
	switch (flow) {
	case FS_X86_BRANCH:
		return branch(search, path, path->at + (uint64_t)instruction.immediate);
	case FS_X86_JUMP:
		return jump(search, path, path->at + (uint64_t)instruction.immediate);
	case FS_X86_INDIRECT_JUMP:
		return jump_indirectly(search, path, &instruction);
	case FS_X86_CALL:
		return call(search, path, address);
	case FS_X86_RETURN:
		return leave(search, path, (uint16_t)instruction.immediate);
	default:
		break;
	}
	enum outcome outcome = is_v8(search) ? watch_frame(search, path, &instruction) : GO_ON;
	fs_machine_run(&path->machine, &instruction);
	return outcome;
}

static bool follow(struct search *search, struct path *path)
{
	enum outcome outcome = GO_ON;
	while (outcome == GO_ON)
		outcome = search->steps++ < INSTRUCTIONS_MAX ? advance(search, path) : give_up(search);
	return outcome == FOUND || (path->before_frame.ip.kind && find(search, path->before_frame));
}

struct fs_way_out fs_look_ahead(const struct fs_lookahead *lookahead)
{
	struct search search; /* large, and mostly unused */
	search.lookahead = lookahead;
	search.waiting_count = search.target_count = search.steps = search.window_start = search.window_size =
		0;
	search.ends_in_call = search.is_doubtful = false;
	search.found = (struct fs_way_out){ 0 };

	struct path path = { .at = lookahead->address, .has_called = !lookahead->is_interrupted };
	fs_machine_init(&path.machine);
	while (!follow(&search, &path)) {
		if (search.waiting_count) {
			path = search.waiting[--search.waiting_count];
			continue;
		}
		/* Code that only throws has a frame to throw from. Generated code leaves as soon as it has
		 * none. */
		bool is_framed = lookahead->convention == FS_CONVENTION_V8_GENERATED ? search.steps > 1
										     : search.ends_in_call;
		if (is_v8(&search) && is_framed && !search.is_doubtful && !search.found.was_unreadable)
			return fs_way_out_framed();
		break;
	}
	return search.found;
}
