/* Puts the code of each role together. The kernel maps a binary in runs of 64 KiB or more around each page that is
   used, so with the roles mixed, a worker would keep much of the operator resident.

   The patterns match mangled names, and the first match wins. What matches none stays in .text, for every role. A
   crate's name at the very end of a symbol only says where it was compiled, hence the `?`. */

SECTIONS {
  /* Identical functions are merged under any one of their names, so these serve every role whatever they are called. */
  .text.shared : {
    *(.text.*7raw_vec*8grow_one* .text.*3vec*3Vec*5Clone5clone* .text.*13drop_in_place*3pin3Pin*)
    *(.text.*4sync7oneshot* .text.*6poison* .text.*12clap_builder*)
    *(.text.*15install_default* .text.*do_library_init* .text.*OPENSSL_cpuid_setup*)
  }
  .text.commands : {
    *(.text.*3cel?* .text.*kube_cel?* .text.*antlr4rust?* .text.*schemars?*)
    *(.text.*saphyr?* .text.*granit_parser?* .text.*annotate_snippets?*)
    *(.text.*5regex?* .text.*regex_automata?* .text.*regex_syntax?* .text.*aho_corasick?*)
    *(.text.*clap_complete?* .text.*4maud?* .text.*tungstenite?* .text.*jsonpath_rust?* .text.*4pest?*)
    *(.text.*5gimli?* .text.*addr2line?* .text.*rustc_demangle?* .text.*miniz_oxide?*)
    *(.text.*3url?* .text.*4idna?* .text.*icu_normalizer?* .text.*6chrono?*)
    *(.text.*7prodcon5local* .text.*7prodcon5chaos* .text.*7prodcon6remote* .text.*7prodcon9dashboard*)
    *(.text.*7prodcon4view* .text.*7prodcon3cli6recipe* .text.*7prodcon3cli3run* .text.*7prodcon3cli4dead*)
  }
  .text.operator : {
    *(.text.*k8s_openapi?* .text.*kube_core?* .text.*kube_client?* .text.*kube_runtime?* .text.*kube_lease_manager?*)
    *(.text.*jiff?* .text.*tower_http?* .text.*json_patch?* .text.*serde_value?* .text.*serde_path_to_error?*)
    *(.text.*7prodcon8operator* .text.*7prodcon3crd*)
  }
  .text.tls : {
    *(.text.*6rustls?* .text.*6webpki?* .text.*aws_lc_rs?*)
    *aws_lc_sys*:*(.text .text.*)
    *libring*:*(.text .text.*)
  }
  .text.sidecar : {
    *(.text.*zookeeper_client?* .text.*8async_io?* .text.*4axum?* .text.*axum_core?* .text.*prometheus_client?*)
    *(.text.*7prodcon7sidecar* .text.*7prodcon7recipes* .text.*7prodcon3job*)
  }
} INSERT BEFORE .text;

SECTIONS {
  .rodata.tls : {
    *aws_lc_sys*:*(.rodata .rodata.*)
    *libring*:*(.rodata .rodata.*)
  }
} INSERT BEFORE .rodata;
