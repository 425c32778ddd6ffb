// The positions of accounts in a drawing. The same network always gets the same layout.

const ITERATION_COUNT = 200;
const GOLDEN_ANGLE = Math.PI * (3 - Math.sqrt(5));
const GRAVITY = 0.15;
const MIN_DISTANCE = 0.01;

/** Returns an `{x, y}` from -1 to 1 for each of `accounts`, by Fruchterman and Reingold's forces. */
export function layOutGroup(accounts, edges) {
  const points = accounts.map((_, index) => {
    const radius = Math.sqrt(index + 0.5);
    return { x: radius * Math.cos(index * GOLDEN_ANGLE), y: radius * Math.sin(index * GOLDEN_ANGLE) };
  });
  const pointsByAccount = new Map(accounts.map((account, index) => [account, points[index]]));
  const maxWeight = Math.max(...edges.map((edge) => edge.weight));
  const springs = edges.map(({ source, target, weight }) =>
    [pointsByAccount.get(source), pointsByAccount.get(target), 0.05 + (weight / maxWeight) ** 2]);
  for (let iteration = 0; iteration < ITERATION_COUNT; iteration++) {
    applyForces(points, springs, 0.3 * Math.sqrt(points.length) * (1 - iteration / ITERATION_COUNT) ** 2);
  }
  return normalizePoints(points);
}

function applyForces(points, springs, maxStep) {
  for (const point of points) Object.assign(point, { dx: -GRAVITY * point.x, dy: -GRAVITY * point.y });
  const pushApart = (first, second, getForce) => {
    const [x, y] = [first.x - second.x, first.y - second.y];
    const distance = Math.max(MIN_DISTANCE, Math.sqrt(x * x + y * y));
    const scale = getForce(distance) / distance;
    first.dx += x * scale;
    first.dy += y * scale;
    second.dx -= x * scale;
    second.dy -= y * scale;
  };
  const getRepulsion = (distance) => 1 / distance;
  for (const [index, first] of points.entries()) {
    for (let other = 0; other < index; other++) pushApart(first, points[other], getRepulsion);
  }
  // A linear spring, unlike the original quadratic one, does not collapse a clique into one point.
  for (const [first, second, strength] of springs) pushApart(first, second, (distance) => -strength * distance);
  for (const point of points) {
    const scale = Math.min(0.2, maxStep / Math.hypot(point.dx, point.dy));
    point.x += point.dx * scale;
    point.y += point.dy * scale;
  }
}

function normalizePoints(points) {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [centerX, centerY] = [xs, ys].map((values) => (Math.min(...values) + Math.max(...values)) / 2);
  const radius = Math.max(...xs.map((x) => x - centerX), ...ys.map((y) => y - centerY), MIN_DISTANCE);
  return points.map(({ x, y }) => ({ x: (x - centerX) / radius, y: (y - centerY) / radius }));
}

/** Packs a cell for each group into centred rows. Returns the cells' `{x, y, width, height}` and the total height. */
export function packGroups(accountCounts, width, maxHeight) {
  if (accountCounts.length === 1) {
    const height = Math.min(maxHeight, 110 * Math.sqrt(accountCounts[0]) + 40);
    return { cells: [{ x: 0, y: 0, width, height }], height };
  }
  const total = accountCounts.reduce((sum, count) => sum + count, 0);
  const unit = Math.min(110, Math.max(36, Math.sqrt((0.7 * width * maxHeight) / total)));
  const rows = [];
  for (const count of accountCounts) {
    const side = Math.min(width, maxHeight, unit * Math.sqrt(count));
    if (!rows.length || rows.at(-1).width + side > width) rows.push({ sides: [], width: 0 });
    rows.at(-1).sides.push(side);
    rows.at(-1).width += side;
  }
  const cells = [];
  let height = 0;
  for (const row of rows) {
    let x = (width - row.width) / 2;
    for (const side of row.sides) {
      cells.push({ x, y: height + (row.sides[0] - side) / 2, width: side, height: side });
      x += side;
    }
    height += row.sides[0];
  }
  return { cells, height };
}
