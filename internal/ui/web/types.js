// The API's JSON, as far as the pages read it. The Go package client defines it.

/**
 * @typedef {{cluster: string, leader: string, stale: boolean, copies: number, nodes: Member[], topologies: Topology[]}} Status
 * @typedef {{name: string, roles: string[], alive: boolean, ready: boolean, draining: boolean, addr: string, version: string, platform: string}} Member
 * @typedef {{name: string, id: string, state: string, health: string, slots: number, code: string, submitted: string,
 *   upgrade?: {state: string, reason?: string}, graph: Graph, workers: Slot[], ledger: Ledger, tasks: Task[], logs: Log[], checkpoint?: Checkpoint}} Topology
 * @typedef {{components: Component[], edges: Edge[]}} Graph
 * @typedef {{name: string, spout?: string, parallelism: number, streams?: {name: string, fields: string[]}[], state?: string, follows?: string}} Component
 * @typedef {{from: string, to: string, stream: string, grouping: string, fields?: string[], back?: boolean}} Edge
 * @typedef {{slot: number, node: string, pid: number, ready: boolean, restarts: number, last_exit?: string, rewinds?: number, rewound?: Failure}} Slot
 * @typedef {{accepted: number, completed: number, in_flight: number, dead_lettered: number, late: number}} Ledger
 * @typedef {{name: string, slot: number, executed: number, emitted: number, failed: number, finished: boolean, error?: Failure,
 *   spout?: {accepted: number, committed: number, replayed: number, paused: boolean, stalled?: string},
 *   streams?: Record<string, number>, busy_seconds: number, waited_seconds: number, blocked_on?: string,
 *   hot_key?: string, hot_share?: number, watermark?: string, idle?: boolean, state_bytes?: number,
 *   metrics?: {name: string, value: number}[]}} Task
 * @typedef {{time: string, message: string, stack?: string}} Failure
 * @typedef {{task: string, keepers: string[], segments: number, copies: number}} Log
 * @typedef {{time: string, bytes: number, seconds: number}} Checkpoint
 * @typedef {{health: string, summary: string, findings: {health: string, problem: string, remedy: string}[]}} Diagnosis
 * @typedef {{time: string, accepted: number, throughput: number, lag: number, p50?: number, p99?: number}} Sample
 * @typedef {{seq: number, time: string, kind: string, topology?: string, message: string, repeats?: number, receipt?: Receipt}} Happening
 * @typedef {{died: string[], last_seen: string, noticed: string, moved: {slot: number, from: string, to: string}[],
 *   resumed?: string, replayed: number, paused_seconds: number}} Receipt
 * @typedef {{time: string, node: string, slot: number, text: string}} LogLine
 * @typedef {{time: string, component: string, task: number, error: string, attempts: number, tuple: unknown}} Letter
 */

/**
 * What the node draws, which the Go packages under internal/ui define.
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {{path: string, label: Box}} Route
 * @typedef {{width: number, height: number, boxes: Box[], routes: Route[] | null}} Layout
 * @typedef {{shapes: {class: string, path?: string, text?: string, x?: number, y?: number}[],
 *   plot: {left: number, right: number, top: number, bottom: number}}} Drawing
 * @typedef {{samples: Sample[], events: Happening[] | null, from: number, to: number, width: number, height: number,
 *   charts: Record<string, Drawing>}} Past
 */

/**
 * A Page is made once for each visit. Its show is called with each new status.
 * @typedef {{element: Element, show?: (status: Status) => void}} Page
 */

/**
 * A Tab makes one page of a topology. Whatever it starts ends with the signal.
 * @typedef {(topology: Topology, signal: AbortSignal) => {element: Element, show?: (topology: Topology, status: Status) => void}} Tab
 */

export {};
