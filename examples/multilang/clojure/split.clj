(ns split
  "Splits lines into words. It speaks the protocol itself, and needs only data.json."
  (:require [clojure.data.json :as json]
            [clojure.java.io :as io])
  (:import (java.io BufferedReader Writer)
           (java.lang ProcessHandle)))

(set! *warn-on-reflection* true)

(defn- receive!
  "Returns the next message, or nil at the end. Output is held while there is more input."
  [^BufferedReader in ^Writer out]
  (when-not (.ready in)
    (.flush out))
  (when-let [line (.readLine in)]
    (.readLine in) ; "end"
    (json/read-str line :key-fn keyword)))

(defn- send! [^Writer out message]
  (json/write message out)
  (.write out "\nend\n"))

(defn answers
  "Returns the messages with which to answer a tuple."
  [{:keys [id stream] [line] :tuple}]
  (if (= stream "__heartbeat")
    [{:command "sync"}]
    (concat (for [word (re-seq #"\S+" line)]
              {:command "emit" :tuple [word] :anchors [id] :need_task_ids false})
            [{:command "ack" :id id}])))

(defn -main []
  (let [in (io/reader System/in)
        out (io/writer System/out)
        pid (.pid (ProcessHandle/current))]
    (when-let [{:keys [pidDir]} (receive! in out)]
      (spit (io/file pidDir (str pid)) "")
      (send! out {:pid pid})
      (loop []
        (when-let [tuple (receive! in out)]
          (run! #(send! out %) (answers tuple))
          (recur))))))

(-main)
