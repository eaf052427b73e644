//go:build !purego

#include "textflag.h"

// func raiseAVX2(own, other *byte, n int) (all uint64)
TEXT ·raiseAVX2(SB), NOSPLIT, $0-32
	MOVQ  own+0(FP), DI
	MOVQ  other+8(FP), SI
	MOVQ  n+16(FP), CX
	XORQ  AX, AX
	VPXOR Y2, Y2, Y2

next:
	VMOVDQU (SI)(AX*1), Y0
	VPOR    Y0, Y2, Y2
	VPMAXUB (DI)(AX*1), Y0, Y0
	VMOVDQU Y0, (DI)(AX*1)
	ADDQ    $32, AX
	CMPQ    AX, CX
	JLT     next

	VEXTRACTI128 $1, Y2, X0
	VPOR         X0, X2, X2
	VPSRLDQ      $8, X2, X0
	VPOR         X0, X2, X2
	VMOVQ        X2, AX
	MOVQ         AX, all+24(FP)
	VZEROUPPER
	RET

// func addSmallAVX2(into *uint32, counts *byte, n int) (done int, sum uint64)
TEXT ·addSmallAVX2(SB), NOSPLIT, $0-40
	MOVQ  into+0(FP), DI
	MOVQ  counts+8(FP), SI
	MOVQ  n+16(FP), CX
	XORQ  AX, AX
	VPXOR X3, X3, X3       // zero
	VPXOR X4, X4, X4       // two sums

next:
	VMOVDQU   (SI)(AX*1), X0
	VPMOVMSKB X0, DX
	TESTL     DX, DX
	JNZ       end
	VPSADBW   X3, X0, X0
	VPADDQ    X0, X4, X4
	VPMOVZXBD (SI)(AX*1), Y1
	VPMOVZXBD 8(SI)(AX*1), Y2
	VPADDD    (DI)(AX*4), Y1, Y1
	VPADDD    32(DI)(AX*4), Y2, Y2
	VMOVDQU   Y1, (DI)(AX*4)
	VMOVDQU   Y2, 32(DI)(AX*4)
	ADDQ      $16, AX
	CMPQ      AX, CX
	JLT       next

end:
	VPSRLDQ $8, X4, X0
	VPADDQ  X0, X4, X4
	VMOVQ   X4, DX
	MOVQ    AX, done+24(FP)
	MOVQ    DX, sum+32(FP)
	VZEROUPPER
	RET
