project(
  'shuffleprox',
  'c',
  'cpp',
  'cython',
  version: '0.2.0',
  meson_version: '>=1.3',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'b_lto=false'],
)

py = import('python').find_installation(pure: false)
cpp = meson.get_compiler('cpp')

# Earlier versions can choose AVX2 where the operating system has it off.
xsimd = dependency('xsimd', version: '>=14.1', required: false)
if not xsimd.found()
  pythran_include = run_command(
    py, '-c', 'import pythran; print(pythran.get_include())', check: true,
  ).stdout().strip()
  xsimd = declare_dependency(compile_args: ['-I' + pythran_include])
endif

is_msvc = cpp.get_argument_syntax() == 'msvc'
instruction_sets = {'baseline': []}
dispatch_args = []
if host_machine.cpu_family() == 'x86_64' and get_option('avx') != 'none'
  avx2 = ['-mavx2', '-mfma']
  dispatch_args += '-DSHUFFLEPROX_AVX2'
  instruction_sets += {'avx2': is_msvc ? ['/arch:AVX2'] : avx2}
  if get_option('avx') == 'avx512'
    avx512 = avx2 + ['-mavx512f', '-mavx512cd', '-mavx512dq', '-mavx512bw']
    dispatch_args += '-DSHUFFLEPROX_AVX512'
    instruction_sets += {'avx512': is_msvc ? ['/arch:AVX512'] : avx512}
  endif
endif

# Vectorised gathers and scatters are slower than scalar loads on sparse rows.
kernel_args = cpp.get_supported_arguments(
  '-fno-math-errno',
  '-ffp-contract=fast',
  '-mtune-ctrl=^use_gather,^use_scatter',
  '-Wno-maybe-uninitialized',  # GCC 12 reports its own AVX-512 headers
  '-Wno-uninitialized',
)
kernels = []
foreach name, flags : instruction_sets
  kernels += static_library(
    'kernels_' + name,
    'src_cpp/kernels.cpp',
    cpp_args: flags + kernel_args + [
      '-Dxsimd=xsimd_' + name,
      '-DSHUFFLEPROX_TABLE=' + name + '_kernels',
      '-DSHUFFLEPROX_NAME="' + name + '"',
    ],
    dependencies: xsimd,
    gnu_symbol_visibility: 'hidden',
    # Unoptimised, the standard library's inline functions would be shared between the sets.
    override_options: ['optimization=' + get_option('kernel_optimization')],
  )
endforeach

py.extension_module(
  '_core',
  ['shuffleprox/_core.pyx', 'src_cpp/dispatch.cpp'],
  cpp_args: dispatch_args,
  dependencies: xsimd,
  include_directories: 'src_cpp',
  link_with: kernels,
  override_options: ['cython_language=cpp'],
  install: true,
  subdir: 'shuffleprox',
)

py.extension_module(
  '_steps',
  'shuffleprox/_steps.pyx',
  include_directories: 'src_cpp',
  override_options: ['cython_language=cpp'],
  install: true,
  subdir: 'shuffleprox',
)

install_subdir(
  'shuffleprox',
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: ['_core.pyx', '_kernels.pxd', '_steps.pyx'],
  exclude_directories: ['__pycache__', '_solver/__pycache__', '_data/__pycache__', '_estimators/__pycache__', '_inference/__pycache__'],
)
