/*
 * The flame graph's page. Its profile is {inverted, count, length, wholes, functions, paths}:
 *   wholes     {samples, ns} for each side: what percentages are of
 *   functions  [name, module, file, runtime, hue, shade] each, sorted by name
 *   paths      for each of `count` stacks, root first: how many functions it shares with the one before, how many
 *              follow, those, and then samples and nanoseconds for each side (new, base)
 * No tree is built beforehand: a box is split into its children when it is first drawn.
 * Names reach the document only through textContent.
 */
'use strict';

const ROW = 18, BOX_MIN = 1.5, BUNDLE_MAX = 120, LABEL_MIN = 36, LABEL_PADDING = 7; // pixels
const TRUNK = 0.8; // of the width
const NEW = 0, BASE = 1;
const FALSE_ALARMS = 0.01;
const MATCH_COLOUR = '#f65cf6', BUNDLE_COLOUR = '#dde1e6', BUNDLE_MATCH_COLOUR = '#f5c6f5';

const element = id => document.getElementById(id);

/* The profile */

function load() {
	const data = JSON.parse(element('profile').textContent);
	const frames = new Uint32Array(data.length), starts = new Uint32Array(data.count + 1);
	const sides = data.wholes.map(() =>
		({ samples: new Float64Array(data.count), ns: new Float64Array(data.count) }));
	for (let stack = 0, at = 0, end = 0; stack < data.count; stack++) {
		const shared = data.paths[at++], own = data.paths[at++];
		if (shared)
			frames.copyWithin(end, starts[stack - 1], starts[stack - 1] + shared);
		end += shared;
		for (let i = 0; i < own; i++)
			frames[end++] = data.paths[at++];
		starts[stack + 1] = end;
		for (const side of sides) {
			side.samples[stack] = data.paths[at++];
			side.ns[stack] = data.paths[at++];
		}
	}
	const functions = data.functions.map(([name, module, file, runtime, hue, shade]) =>
		({ name, module, file, runtime, hue, shade: shade / 100 }));
	return { inverted: data.inverted, count: data.count, wholes: data.wholes, frames, starts, sides, functions };
}

const profile = load();
const compares = profile.sides.length > 1;
const view = { inverted: profile.inverted, side: NEW, zoom: null, zoomRow: 0, matches: new Set(), rows: [] };

function weigh(stacks) {
	return profile.sides.map(side => {
		let samples = 0, ns = 0;
		for (const stack of stacks) {
			samples += side.samples[stack];
			ns += side.ns[stack];
		}
		return { samples, ns };
	});
}

function makeBox(parent, code, stacks) {
	return { parent, code, stacks, depth: parent ? parent.depth + 1 : 0, weights: weigh(stacks), children: null };
}

const everyStack = Array.from({ length: profile.count }, (_, stack) => stack);
const everything = { name: 'all', module: '', file: '', runtime: '', hue: -1, shade: 0 };
const roots = [makeBox(null, everything, everyStack), makeBox(null, everything, everyStack)];
const root = () => roots[Number(view.inverted)];
const share = (weights, side) => weights[side].ns / (profile.wholes[side].ns || 1);

function childrenOf(box) {
	if (box.children)
		return box.children;
	const { frames, starts } = profile, groups = new Map();
	for (const stack of box.stacks) {
		if (box.depth >= starts[stack + 1] - starts[stack])
			continue;
		const index = frames[view.inverted ? starts[stack + 1] - 1 - box.depth : starts[stack] + box.depth];
		const group = groups.get(index);
		if (group)
			group.push(stack);
		else
			groups.set(index, [stack]);
	}
	box.children = Array.from(Uint32Array.from(groups.keys()).sort(),
		index => makeBox(box, profile.functions[index], groups.get(index)));
	return box.children;
}

/* Colours. flame_svg.c has the same ones. */

function runtimeColour({ hue, shade }) {
	return hue < 0 ? 'hsl(0,0%,85%)' : `hsl(${hue - 4 + 8 * shade},80%,${80 - 10 * shade}%)`;
}

function divergence(seen, expected) {
	return (seen > 0 ? seen * Math.log(seen / expected) : 0) +
		(seen < 1 ? (1 - seen) * Math.log((1 - seen) / (1 - expected)) : 0);
}

/* From -1 (gone) to 1 (new); 0 if sampling could explain the difference, by the rule of `diff`. */
function change(weights) {
	const now = share(weights, NEW), before = share(weights, BASE);
	/* Samples of unequal weight tell less than their number says. */
	const [news, bases] = profile.wholes.map((whole, side) =>
		Math.min(whole.samples, weights[side].ns ? weights[side].samples / share(weights, side) : Infinity));
	const pooled = (now * news + before * bases) / (news + bases);
	const evidence = news * divergence(now, pooled) + bases * divergence(before, pooled);
	const isReal = evidence > Math.log(2 * profile.functions.length / FALSE_ALARMS);
	return isReal ? (now - before) / Math.max(now, before) : 0;
}

function changeColour(amount) {
	return amount ? `hsl(${amount > 0 ? 4 : 214},90%,${90 - 26 * Math.abs(amount)}%)` : 'hsl(0,0%,90%)';
}

function colourOf(box) {
	if (box.isBundle)
		return box.children.some(child => view.matches.has(child.code)) ? BUNDLE_MATCH_COLOUR : BUNDLE_COLOUR;
	if (view.matches.has(box.code))
		return MATCH_COLOUR;
	return compares ? changeColour(change(box.weights)) : runtimeColour(box.code);
}

/* Drawing */

/* Each row is a list of {box, x, width}. The zoomed box and its callers have the whole width. */
function layOut(width) {
	const rows = [], scale = width / (view.zoom.weights[view.side].ns || 1);
	for (let box = view.zoom; box; box = box.parent)
		rows.push([{ box, x: 0, width }]);
	rows.reverse();
	view.zoomRow = rows.length - 1;
	for (;;) {
		const row = [];
		for (const parent of rows[rows.length - 1])
			if (!parent.box.isBundle || parent.box === view.zoom)
				placeChildren(parent, scale, row);
		if (!row.length)
			return rows;
		rows.push(row);
	}
}

/* A bundle stands for children that are too thin to draw. Zoomed to, it has them as its own. */
function makeBundle(parent, children) {
	const weights = profile.wholes.map((_, side) => ({
		samples: children.reduce((sum, box) => sum + box.weights[side].samples, 0),
		ns: children.reduce((sum, box) => sum + box.weights[side].ns, 0),
	}));
	const code = { ...everything, name: `${children.length.toLocaleString('en')} thin` };
	return { parent, code, weights, children, isBundle: true };
}

function placeChildren(parent, scale, row) {
	const widthOf = box => box.weights[view.side].ns * scale, children = childrenOf(parent.box);
	let x = parent.x, thin = [], thinWidth = 0;
	const place = box => {
		row.push({ box, x, width: widthOf(box) });
		x += widthOf(box);
	};
	children.filter(box => widthOf(box) >= BOX_MIN).forEach(place);
	for (const box of children.filter(child => widthOf(child) > 0 && widthOf(child) < BOX_MIN)) {
		thin.push(box);
		thinWidth += widthOf(box);
		if (thinWidth >= BUNDLE_MAX) {
			place(makeBundle(parent.box, thin));
			thin = [];
			thinWidth = 0;
		}
	}
	if (thinWidth >= BOX_MIN)
		place(makeBundle(parent.box, thin));
}

/* Template arguments and parameters go first, and then the outer scopes. */
function shorten(name, room) {
	if (name.length <= room)
		return name;
	let text = name;
	for (let before = ''; before !== text;) {
		before = text;
		text = text.replace(/([^.:\s])(<[^<>]*>|\([^()]*\)( const)?)/g, '$1');
	}
	const scopes = text.split(/(?<=::|[\w)>]\.(?=[A-Za-z_<(])|[/\\])/);
	while (scopes.length > 1 && text.length > room && !/\+0x/.test(name)) {
		scopes.shift();
		text = '…' + scopes.join('');
	}
	return text.length > room ? text.replace(/^…/, '') : text;
}

function makeLabel(place, depth, letterWidth) {
	const label = document.createElement('div');
	label.textContent = shorten(place.box.code.name, Math.floor((place.width - LABEL_PADDING) / letterWidth));
	label.className = place.box.isBundle || depth < view.zoomRow ? 'faint' : '';
	label.style.cssText = `left:${place.x}px;top:${depth * ROW}px;width:${place.width - 1}px`;
	return label;
}

/* Only the rows in sight: a canvas cannot be as tall as the deepest stacks. */
function paint() {
	const graph = element('graph'), canvas = element('boxes'), ratio = window.devicePixelRatio;
	const first = Math.floor(graph.scrollTop / ROW);
	const rows = view.rows.slice(first, first + Math.ceil(graph.clientHeight / ROW) + 1);
	const width = element('rows').clientWidth, height = rows.length * ROW;
	canvas.width = width * ratio;
	canvas.height = height * ratio;
	canvas.style.cssText = `top:${first * ROW}px;width:${width}px;height:${height}px`;
	const pen = canvas.getContext('2d'), labels = document.createDocumentFragment();
	pen.scale(ratio, ratio);
	pen.font = '12px ui-monospace, monospace';
	const letterWidth = pen.measureText('m').width;
	rows.forEach((row, offset) => {
		pen.globalAlpha = first + offset < view.zoomRow ? 0.45 : 1;
		for (const place of row) {
			pen.fillStyle = colourOf(place.box);
			pen.fillRect(place.x, offset * ROW, place.width - Math.min(1, place.width / 4), ROW - 1);
			if (place.width >= LABEL_MIN)
				labels.append(makeLabel(place, first + offset, letterWidth));
		}
	});
	element('labels').replaceChildren(labels);
}

function draw() {
	view.rows = layOut(element('rows').clientWidth);
	element('rows').style.height = `${view.rows.length * ROW}px`;
	element('invert').setAttribute('aria-pressed', view.inverted);
	element('base').setAttribute('aria-pressed', view.side === BASE);
	element('reset').disabled = !view.zoom.parent;
	paint();
}

function drawLegend() {
	const runtimes = new Map(profile.functions.filter(code => code.runtime).map(code => [code.runtime, code.hue]));
	const entries = compares
		? [['hotter', changeColour(0.8)], ['cooler', changeColour(-0.8)], ['within noise', changeColour(0)]]
		: Array.from(runtimes, ([runtime, hue]) => [runtime, runtimeColour({ hue, shade: 0.5 })]).sort();
	for (const [text, colour] of entries) {
		const item = document.createElement('li'), swatch = document.createElement('i');
		swatch.style.background = colour;
		item.append(swatch, text);
		element('legend').append(item);
	}
}

/* Figures */

const percent = part => (part && part < 0.0005 ? '<0.1%' : `${(100 * part).toFixed(1)}%`);

function weightText(weights) {
	if (compares) {
		const points = 100 * (share(weights, NEW) - share(weights, BASE));
		return `${percent(share(weights, BASE))} → ${percent(share(weights, NEW))} of CPU ` +
			`(${points < 0 ? '' : '+'}${points.toFixed(1)} points${change(weights) ? '' : ', within noise'})`;
	}
	const { samples, ns } = weights[NEW];
	return `${percent(share(weights, NEW))} of CPU, ${(ns / 1e9).toFixed(2)} s, ` +
		`${samples.toLocaleString('en')} sample${samples === 1 ? '' : 's'}`;
}

function selfText(box) {
	if (box.isBundle)
		return 'functions too thin to draw: click to see them';
	if (view.inverted || !box.parent)
		return '';
	const own = weigh(box.stacks.filter(stack => profile.starts[stack + 1] - profile.starts[stack] === box.depth));
	return `self ${compares ? percent(share(own, BASE)) + ' → ' : ''}${percent(share(own, NEW))}`;
}

function describe(box) {
	const figures = box
		? [weightText(box.weights), selfText(box), box.code.runtime, box.code.module, box.code.file]
		: ['Click a box to zoom. Keys: / search, i invert, Esc back to all.'];
	element('name').textContent = box ? box.code.name : '';
	element('figures').textContent = figures.filter(Boolean).join('  ·  ');
}

/* What the user does */

/* Text is found as it stands too, since names are full of ( [ + and *. Capitals make it case-sensitive. */
function matcherOf(typed) {
	const exact = typed !== typed.toLowerCase();
	const contains = name => (exact ? name : name.toLowerCase()).includes(typed);
	try {
		const pattern = new RegExp(typed, exact ? '' : 'i');
		return name => contains(name) || pattern.test(name);
	} catch (error) {
		return contains;
	}
}

/* A stack counts once, however many of its functions match. */
function stacksWith(hits) {
	const { frames, starts } = profile;
	return everyStack.filter(stack => {
		for (let at = starts[stack]; at < starts[stack + 1]; at++)
			if (hits[frames[at]])
				return true;
		return false;
	});
}

function search() {
	const typed = element('search').value;
	let text = '';
	view.matches = new Set();
	if (typed) {
		const matches = matcherOf(typed), hits = Uint8Array.from(profile.functions, code => matches(code.name));
		view.matches = new Set(profile.functions.filter((_, index) => hits[index]));
		const count = view.matches.size;
		text = count
			? `${count.toLocaleString('en')} function${count > 1 ? 's' : ''}: ${weightText(weigh(stacksWith(hits)))}`
			: 'No function matches';
	}
	element('matched').textContent = text;
	paint();
}

function withBoxAt(event, act) {
	const corner = element('rows').getBoundingClientRect(), x = event.clientX - corner.left;
	const row = view.rows[Math.floor((event.clientY - corner.top) / ROW)] || [];
	const found = row.find(place => x >= place.x && x < place.x + place.width);
	if (found)
		act(found.box);
}

function zoomTo(box) {
	view.zoom = box;
	draw();
}

/* A server's stacks may begin with a screenful of rows that all share. What matters is where they part. */
function showAll() {
	const graph = element('graph');
	zoomTo(root());
	describe(null);
	const fork = view.rows.findIndex(row => !row.some(place => place.width > TRUNK * graph.clientWidth));
	const top = fork * ROW;
	graph.scrollTop = top > graph.clientHeight / 2 ? top - graph.clientHeight / 3 : 0;
}

function invert() {
	view.inverted = !view.inverted;
	showAll();
}

function swapWidths() {
	view.side = view.side === NEW ? BASE : NEW;
	let box = view.zoom;
	while (box.parent && !box.weights[view.side].ns)
		box = box.parent;
	zoomTo(box);
}

function onKey(event) {
	const field = element('search'), typing = event.target === field;
	if (event.ctrlKey || event.metaKey || event.altKey)
		return;
	if (event.key === 'Escape' && typing) {
		field.value = '';
		field.blur();
		search();
	} else if (event.key === 'Escape') {
		showAll();
	} else if (event.key === '/' && !typing) {
		event.preventDefault();
		field.select();
		field.focus();
	} else if (event.key === 'i' && !typing) {
		invert();
	} else if (event.key === 'b' && !typing && compares) {
		swapWidths();
	}
}

/* The last description stays when the pointer leaves, so that the name can be copied. */
element('rows').addEventListener('mousemove', event => withBoxAt(event, describe));
element('rows').addEventListener('click', event => withBoxAt(event, zoomTo));
element('graph').addEventListener('scroll', paint);
element('search').addEventListener('input', search);
element('invert').addEventListener('click', invert);
element('base').addEventListener('click', swapWidths);
element('reset').addEventListener('click', showAll);
document.addEventListener('keydown', onKey);

element('base').hidden = !compares;
drawLegend();
showAll();
new ResizeObserver(draw).observe(element('graph'));
