// Places a workflow's steps in layers, each after all that it waits for.

/**
 * `{layers, lanes, places, edges}`. A place is `{layer, lane}`, and an edge is `{from, to, through}`
 * with the places that it passes. A wait that others already imply gets no edge.
 */
export function layOut(steps) {
  const waits = new Map(steps.map((step) => [step.id, step.after ?? []]));
  const earlier = memoised((id) => [...new Set(waits.get(id).flatMap((o) => [o, ...earlier(o)]))]);
  const layerOf = memoised((id) => Math.max(-1, ...waits.get(id).map(layerOf)) + 1);
  const layers = [];
  const place = (layer, parents) => {
    layers[layer] ??= [];
    layers[layer].push({ layer, parents });
    return layers[layer].at(-1);
  };
  const places = new Map(steps.map(({ id }) => [id, place(layerOf(id), [])]));
  const edges = steps.flatMap(({ id }) =>
    waits
      .get(id)
      .filter((from) => !waits.get(id).some((other) => earlier(other).includes(from)))
      .map((from) => {
        // An edge takes a place in each layer that it crosses, so it never runs behind a step.
        const through = [places.get(from)];
        for (let layer = layerOf(from) + 1; layer < layerOf(id); layer++) {
          through.push(place(layer, [through.at(-1)]));
        }
        places.get(id).parents.push(through.at(-1));
        return { from, to: id, through: [...through, places.get(id)] };
      }),
  );
  const lanes = Math.max(...layers.map((layer) => layer.length));
  for (const layer of layers) spread(layer, lanes);
  return { layers: layers.length, lanes, places, edges };
}

/** Centre a layer, with each place near its parents so that few edges cross. */
function spread(layer, lanes) {
  const pull = ({ parents }) =>
    parents.reduce((sum, parent) => sum + parent.lane, 0) / (parents.length || 1);
  for (const [index, own] of layer.toSorted((a, b) => pull(a) - pull(b)).entries()) {
    own.lane = index + (lanes - layer.length) / 2;
  }
}

function memoised(compute) {
  const known = new Map();
  return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
}
