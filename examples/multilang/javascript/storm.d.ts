// Types for the part of storm.js that split.js uses.
declare module "storm" {
  class Tuple {
    id: string;
    values: unknown[];
  }

  class BasicBolt {
    process(tuple: Tuple, done: (error?: Error) => void): void;
    emit(details: { tuple: unknown[]; anchorTupleId?: string; stream?: string }, onTaskIds: (tasks: number[]) => void): void;
    run(): void;
  }
}
