# Specs that `kubectl apply` and `prodcon run` must judge alike. A refusal has to hold all the words given.
- spec: {consumers: {demo: {}}}
- spec: {owner: 20260123456, producers: {demo: {items: 0, interval: 0s}}, consumers: {demo: {duration: 1m30.5s}}}
- spec: {owner: Zoë O'Neil, consumers: {demo: {}}, buffer: {maxBytes: 65536}, semaphore: {permits: 0, name: db-1}}
- spec: {consumers: {demo: {}, replicas: 0}, buffer: {capacity: 1000000, maxBytes: 1.5Mi}, sessionTimeout: 10m}
- spec: {producers: {image: i, command: [find, ., -exec, sh, -c, "echo {}", ";"]}, consumers: {demo: {}}}
- spec: {consumers: {image: i, io: Http, command: [python, -c, "seen = {}"]}}
- spec: {consumers: {image: i, command: [ffmpeg, -i, "{}", "out/{}.mp4", "--url=http://a/?b=1&c={}"]}}
- spec: {consumers: {image: i, command: [sh, -c, 'convert "$1"', _, "{}"]}}
- spec: {consumers: {image: i, command: [sh, -c, 'find "$0" -exec rm {{}} +', "{}"]}}
- spec: {consumers: {image: i, command: [cp, "{}", "/data/My Files/{}"], allowOptions: true}}
- spec: {consumers: {image: i, command: [wc, -c, "{}"]}}
- spec: {consumers: {image: i, command: [sh, count.sh, -c, "{}"]}}
- spec: {consumers: {image: i, command: [python3, -c, "print(1)", "{}"]}}
- spec: {consumers: {image: i, command: [python3, -m, convert, -c, "{}"]}}
- spec: {consumers: {image: i, command: [python3, -mpydoc, "{}"]}}
- spec: {consumers: {image: i, command: [perl, -pe, s/a/b/, "{}"]}}
- spec:
    consumers:
      demo: {}
      template:
        metadata: {labels: {team: a}}
        spec: {containers: [{name: main, resources: {limits: {cpu: 1, memory: 1Gi}}}]}
- spec: {consumers: {demo: {}, template: {spec: {nodeSelector: {disk: ssd}}}}}
- spec:
    consumers: {demo: {}, template: {spec: {containers: [{name: proxy, image: i}], initContainers: [{name: sidecar}]}}}
- spec: {consumers: {image: i, command: [echo, '{"results":null}'], demo: null, template: null}, buffer: null}
- spec: {producers: {fromJob: list}, consumers: {demo: {}}, results: {maxBytes: 1Mi}, barrier: {after: [other]}}
- spec:
    consumers: {image: i, command: [./enrich, --order, "{order}", --, "{E-Mail}"], columns: [order, e-mail], tagLogs: true}
    rateLimit: {items: 50, per: 1s}
    retry: {fatalExitCodes: [65], laterExitCodes: [75], tolerateDead: 20}
- spec: {consumers: {image: i, io: Lines, command: [python, -c, "seen = {}"], timeout: 5s, startupTimeout: 1m}}
- spec: {producers: {fromJob: a, delimiter: Csv}, consumers: {image: i, io: Http, command: [load], batch: {}}}
- spec: {consumers: {demo: {}}, buffer: {deduplicate: Always, maxKeys: 10}, rateLimit: {items: 1}}

- {refused: [spec.producers.io, for consumers], spec: {producers: {image: i, command: [ls], io: Lines}, consumers: {demo: {}}}}
- {refused: [spec.producers.delimiter], spec: {producers: {demo: {}, delimiter: Csv}, consumers: {demo: {}}}}
- {refused: [spec.consumers.batch, Lines], spec: {consumers: {image: i, command: [cat], io: Lines, batch: {}}}}
- {refused: [spec.consumers.batch.size, buffer.capacity], spec: {consumers: {demo: {}, batch: {size: 1001}}}}
- {refused: [spec.producers.quoting, Csv], spec: {producers: {fromJob: a, quoting: None}, consumers: {demo: {}}}}
- spec: {producers: {fromJob: a, delimiter: Csv, quoting: None}, consumers: {demo: {}}}
- {refused: [spec.consumers.columns, Stdio], spec: {consumers: {image: i, command: [cat], io: Lines, columns: [a]}}}
- {refused: [spec.consumers.columns, batch], spec: {consumers: {image: i, command: [cat], batch: {}, columns: [a]}}}
- {refused: [spec.consumers.columns, no braces], spec: {consumers: {image: i, command: [cat], columns: ["{a}"]}}}
- {refused: [spec.consumers.startupTimeout], spec: {consumers: {image: i, command: [cat], startupTimeout: 1m}}}
- {refused: [spec.consumers.tagLogs], spec: {consumers: {image: i, command: [cat], io: Http, tagLogs: true}}}
- {refused: [spec.rateLimit.items], spec: {consumers: {demo: {}}, rateLimit: {items: 0}}}
- {refused: [spec.buffer.maxKeys, Always], spec: {consumers: {demo: {}}, buffer: {maxKeys: 5}}}
- {refused: [spec.retry, nack], spec: {consumers: {image: i, command: [cat], io: Http}, retry: {fatalExitCodes: [1]}}}
- {refused: [spec.retry.fatalExitCodes], spec: {consumers: {image: i, command: [cat]}, retry: {fatalExitCodes: [0]}}}
- {refused: [both], spec: {consumers: {image: i, command: [cat]}, retry: {fatalExitCodes: [1], laterExitCodes: [1]}}}
- {refused: [spec.retry.tolerateDead, maxDead], spec: {consumers: {demo: {}}, retry: {tolerateDead: 1001}}}
- {refused: [spec.producers, exactly one], spec: {producers: {fromJob: list, demo: {}}, consumers: {demo: {}}}}
- {refused: [spec.producers.replicas, one pod], spec: {producers: {fromJob: list, replicas: 2}, consumers: {demo: {}}}}
- {refused: [spec.barrier.after, never end], spec: {producers: {fromJob: a}, consumers: {demo: {}}, barrier: {after: [a]}}}
- {refused: [spec.results.maxBytes], spec: {consumers: {demo: {}}, results: {maxBytes: 0}}}
- {refused: [spec.consumers], spec: {producers: {demo: {}}}}
- {refused: [spec.consumers, exactly one], spec: {consumers: {replicas: 2}}}
- {refused: [spec.producers, exactly one], spec: {producers: {image: i, command: [ls], demo: {}}, consumers: {demo: {}}}}
- {refused: [spec.consumers.replcas, unknown field], spec: {consumers: {demo: {}, replcas: 2}}}
- {refused: [template.spec.nodeSelecter, unknown field], spec: {consumers: {demo: {}, template: {spec: {nodeSelecter: {}}}}}}
- {refused: [spec.consumers.replicas], spec: {consumers: {demo: {}, replicas: -1}}}
- {refused: [spec.consumers.replicas, "1000"], spec: {consumers: {demo: {}, replicas: 1001}}}
- {refused: [spec.consumers.autoscale.min, max], spec: {consumers: {demo: {}, autoscale: {min: 9}}}}
- {refused: [spec.barrier.consumers, never open], spec: {consumers: {demo: {}, autoscale: {max: 2}}, barrier: {consumers: 3}}}
- {refused: [spec.consumers.workers], spec: {consumers: {demo: {}, workers: 0}}}
- {refused: [spec.consumers.io, Stdio, Http], spec: {consumers: {image: i, command: [cat], io: http}}}
- {refused: [spec.consumers.io], spec: {consumers: {demo: {}, io: Http}}}
- {refused: [spec.consumers.command], spec: {consumers: {image: i, command: []}}}
- {refused: [spec.consumers.command], spec: {consumers: {image: i, command: cat file}}}
- {refused: [spec.consumers.command, empty], spec: {consumers: {image: i, command: [""]}}}
- {refused: ["spec.consumers.command[1]", string], spec: {consumers: {image: i, command: [sleep, 1]}}}
- {refused: ["spec.consumers.command[1]", string], spec: {consumers: {image: i, command: [cat, {}]}}}
- {refused: [spec.buffer.capacity], spec: {consumers: {demo: {}}, buffer: {capacity: 0}}}
- {refused: [spec.buffer.capacity], spec: {consumers: {demo: {}}, buffer: {capacity: 1000001}}}
- {refused: [spec.buffer.maxBytes, "200M,", no B], spec: {consumers: {demo: {}}, buffer: {maxBytes: 16MB}}}
- {refused: [spec.results.maxBytes, no B], spec: {consumers: {demo: {}}, results: {maxBytes: 1 GiB}}}
- {refused: [spec.buffer.maxBytes], spec: {consumers: {demo: {}}, buffer: {maxBytes: 0}}}
- {refused: [spec.semaphore.name], spec: {consumers: {demo: {}}, semaphore: {permits: 1, name: ../other}}}
- {refused: [spec.barrier.producers], spec: {consumers: {demo: {}}, barrier: {producers: 1}}}
- {refused: [spec.retry.maxAttempts], spec: {consumers: {demo: {}}, retry: {maxAttempts: 0}}}
- {refused: [spec.ttlSecondsAfterFinished], spec: {consumers: {demo: {}}, ttlSecondsAfterFinished: 5000000000}}
- {refused: [spec.owner, one line], spec: {owner: "two\nlines", consumers: {demo: {}}}}
- {refused: [spec.sessionTimeout], spec: {consumers: {demo: {}}, sessionTimeout: 10}}
- {refused: [spec.sessionTimeout, unit], spec: {consumers: {demo: {}}, sessionTimeout: "10"}}
- {refused: [spec.sessionTimeout, 2s to 10m], spec: {consumers: {demo: {}}, sessionTimeout: 1999ms}}
- {refused: [spec.consumers.timeout], spec: {consumers: {demo: {}, timeout: 0s}}}
- {refused: [spec.producers.demo.itemBytes], spec: {producers: {demo: {itemBytes: 262145}}, consumers: {demo: {}}}}
- {refused: [spec.consumers.command, ENTRYPOINT, "command: ["], spec: {consumers: {image: i}}}
- {refused: [spec.producers.command, ENTRYPOINT], spec: {producers: {image: i}, consumers: {demo: {}}}}
- refused: [spec.consumers.template.spec.containers, "name: main"]
  spec: {consumers: {image: i, command: [cat], template: {spec: {containers: [{name: app, env: [{name: A}]}]}}}}
- refused: [spec.producers.template.spec.initContainers, "name: sidecar"]
  spec: {producers: {demo: {}, template: {spec: {initContainers: [{name: main}]}}}, consumers: {demo: {}}}

- {refused: [spec.results, has no value, "results: {}"], spec: {consumers: {demo: {}}, results: null}}
- {refused: [spec.producers, has no value], spec: {consumers: {demo: {}}, producers: null}}
- {refused: [spec.rateLimit, has no value, "rateLimit: {items: 10}"], spec: {consumers: {demo: {}}, rateLimit: null}}
- {refused: [spec.consumers.batch, has no value, "batch: {}"], spec: {consumers: {demo: {}, batch: null}}}
- {refused: [spec.consumers.autoscale, has no value], spec: {consumers: {demo: {}, autoscale: null}}}
- {refused: [spec.consumers, "demo: {}"], spec: {consumers: {demo: null}}}

- refused: [spec.consumers.command, script text, '[sh, -c, ''convert "$1"'', _, "{}"]']
  spec: {consumers: {image: i, command: [sh, -c, "convert {}"]}}
- {refused: [program's name], spec: {consumers: {image: i, command: ["./{}"]}}}
- {refused: [script text], spec: {consumers: {image: i, command: [/bin/bash, -ec, "{}"]}}}
